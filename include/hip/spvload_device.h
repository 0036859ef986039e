// Indices, barriers, atomics and printf in device code.
#ifndef SPVLOAD_HIP_DEVICE_H
#define SPVLOAD_HIP_DEVICE_H
#pragma clang system_header

#include "hip_runtime_api.h"
#include "spvload_math.h"

// llvm-spirv turns these into SPIR-V's own built-in variables and instructions.
__device__ size_t __spirv_BuiltInLocalInvocationId(int axis);
__device__ size_t __spirv_BuiltInWorkgroupSize(int axis);
__device__ size_t __spirv_BuiltInWorkgroupId(int axis);
__device__ size_t __spirv_BuiltInNumWorkgroups(int axis);
__device__ __attribute__((convergent)) void __spirv_ControlBarrier(int execution, int memory, int semantics);
__device__ void __spirv_MemoryBarrier(int memory, int semantics);

namespace spvload_hip {

template <size_t (*query)(int)> struct indices {
  __declspec(property(get = get_x)) unsigned x;
  __declspec(property(get = get_y)) unsigned y;
  __declspec(property(get = get_z)) unsigned z;
  SPVLOAD_DEVICE unsigned get_x() { return query(0); }
  SPVLOAD_DEVICE unsigned get_y() { return query(1); }
  SPVLOAD_DEVICE unsigned get_z() { return query(2); }
  __device__ __forceinline__ operator dim3() const { return dim3(get_x(), get_y(), get_z()); }
};

// SPIR-V's scopes, and its acquire-release order on work-group and global memory.
enum { all_devices = 0, this_device = 1, this_block = 2, fence = 0x8 | 0x100 | 0x200 };

}  // namespace spvload_hip

static constexpr __device__ spvload_hip::indices<__spirv_BuiltInLocalInvocationId> threadIdx{};
static constexpr __device__ spvload_hip::indices<__spirv_BuiltInWorkgroupId> blockIdx{};
static constexpr __device__ spvload_hip::indices<__spirv_BuiltInWorkgroupSize> blockDim{};
static constexpr __device__ spvload_hip::indices<__spirv_BuiltInNumWorkgroups> gridDim{};

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

#define hipLaunchKernelGGL(kernel, grid, block, shared_memory, stream, ...) \
  kernel<<<(grid), (block), (shared_memory), (stream)>>>(__VA_ARGS__)

SPVLOAD_DEVICE void __syncthreads() {
  __spirv_ControlBarrier(spvload_hip::this_block, spvload_hip::this_block, spvload_hip::fence);
}
SPVLOAD_DEVICE void __threadfence_block() { __spirv_MemoryBarrier(spvload_hip::this_block, spvload_hip::fence); }
SPVLOAD_DEVICE void __threadfence() { __spirv_MemoryBarrier(spvload_hip::this_device, spvload_hip::fence); }
SPVLOAD_DEVICE void __threadfence_system() { __spirv_MemoryBarrier(spvload_hip::all_devices, spvload_hip::fence); }

template <class T> SPVLOAD_DEVICE T __ldg(const T *pointer) { return *pointer; }

#define SPVLOAD_ATOMIC(name, T, builtin) \
  SPVLOAD_DEVICE T name(T *cell, T value) { return builtin(cell, value, __ATOMIC_RELAXED); }
#define SPVLOAD_INTEGER_ATOMICS(T)                                                                    \
  SPVLOAD_ATOMIC(atomicAdd, T, __atomic_fetch_add) SPVLOAD_ATOMIC(atomicSub, T, __atomic_fetch_sub)   \
  SPVLOAD_ATOMIC(atomicMin, T, __atomic_fetch_min) SPVLOAD_ATOMIC(atomicMax, T, __atomic_fetch_max)   \
  SPVLOAD_ATOMIC(atomicAnd, T, __atomic_fetch_and) SPVLOAD_ATOMIC(atomicOr, T, __atomic_fetch_or)     \
  SPVLOAD_ATOMIC(atomicXor, T, __atomic_fetch_xor) SPVLOAD_ATOMIC(atomicExch, T, __atomic_exchange_n) \
  SPVLOAD_DEVICE T atomicCAS(T *cell, T expected, T value) {                                          \
    __atomic_compare_exchange_n(cell, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);   \
    return expected;                                                                                  \
  }
SPVLOAD_INTEGER_ATOMICS(int)
SPVLOAD_INTEGER_ATOMICS(unsigned)
SPVLOAD_INTEGER_ATOMICS(unsigned long)
SPVLOAD_INTEGER_ATOMICS(long long)
SPVLOAD_INTEGER_ATOMICS(unsigned long long)

#define SPVLOAD_WRAPPING(name, next)                               \
  SPVLOAD_DEVICE unsigned name(unsigned *cell, unsigned limit) {   \
    for (unsigned old = atomicOr(cell, 0), found;; old = found)    \
      if ((found = atomicCAS(cell, old, next)) == old) return old; \
  }
SPVLOAD_WRAPPING(atomicInc, old >= limit ? 0 : old + 1)
SPVLOAD_WRAPPING(atomicDec, old == 0 || old > limit ? limit : old - 1)

// The loader links these in, in the form that suits the device.
#define SPVLOAD_SUPPLIED(name, T, function)                 \
  extern "C" __device__ T function(uint64_t cell, T value); \
  SPVLOAD_DEVICE T name(T *cell, T value) { return function((uint64_t)cell, value); }
#define SPVLOAD_REAL_ATOMICS(T, suffix, Bits)                                                \
  SPVLOAD_SUPPLIED(atomicAdd, T, __chip_atomic_add_##suffix)                                 \
  SPVLOAD_SUPPLIED(atomicMin, T, __chip_atomic_min_##suffix)                                 \
  SPVLOAD_SUPPLIED(atomicMax, T, __chip_atomic_max_##suffix)                                 \
  SPVLOAD_DEVICE T atomicSub(T *cell, T value) { return atomicAdd(cell, -value); }           \
  SPVLOAD_DEVICE T atomicExch(T *cell, T value) {                                            \
    return __builtin_bit_cast(T, atomicExch((Bits *)cell, __builtin_bit_cast(Bits, value))); \
  }
SPVLOAD_REAL_ATOMICS(float, f32, unsigned)
SPVLOAD_REAL_ATOMICS(double, f64, unsigned long long)

extern "C" __device__ int printf(const char *format, ...);
#include <cstdio>
#include <cstring>

// SPIR-V cannot stop a thread, so it goes on. The loader sees the flag and fails the launch.
extern "C" {
inline __device__ int __chipspv_abort_called;
}
SPVLOAD_DEVICE void __assert_fail(const char *condition, const char *file, unsigned line, const char *) {
  printf("%s:%u: assertion failed: %s\n", file, line, condition);
  __chipspv_abort_called = 1;
}

SPVLOAD_DEVICE void *memcpy(void *to, const void *from, size_t size) { return __builtin_memcpy(to, from, size); }
SPVLOAD_DEVICE void *memset(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }

#undef SPVLOAD_REAL_ATOMICS
#undef SPVLOAD_SUPPLIED
#undef SPVLOAD_WRAPPING
#undef SPVLOAD_INTEGER_ATOMICS
#undef SPVLOAD_ATOMIC
#undef SPVLOAD_DEVICE
#endif
