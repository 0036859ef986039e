// Indices, barriers, clocks, and the parts of the C library that device code has.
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
__device__ unsigned long __spirv_ReadClockKHR(int scope);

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

// SPIR-V's scopes, and its memory orderings for work-group and global memory.
enum { all_devices = 0, this_device = 1, this_block = 2, this_warp = 3 };
enum { relaxed = 0, acquire_release = 0x8 | 0x100 | 0x200, sequential = 0x10 | 0x100 | 0x200 };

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

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_DYNAMIC_SHARED_ATTRIBUTE

#define hipLaunchKernelGGL(kernel, grid, block, shared_memory, stream, ...) \
  kernel<<<(grid), (block), (shared_memory), (stream)>>>(__VA_ARGS__)

SPVLOAD_DEVICE void __syncthreads() {
  __spirv_ControlBarrier(spvload_hip::this_block, spvload_hip::this_block, spvload_hip::acquire_release);
}
SPVLOAD_DEVICE void __threadfence_block() { __spirv_MemoryBarrier(spvload_hip::this_block, spvload_hip::sequential); }

namespace spvload_hip {

// PoCL's fence lets a load pass an earlier store. Its atomics do not, so an atomic is added here.
template <int Scope> SPVLOAD_DEVICE void fence() {
  __shared__ int cell;
  __spirv_MemoryBarrier(Scope, sequential);
  __atomic_fetch_add(&cell, 1, __ATOMIC_SEQ_CST);
  __spirv_MemoryBarrier(Scope, acquire_release);
}

}  // namespace spvload_hip

SPVLOAD_DEVICE void __threadfence() { spvload_hip::fence<spvload_hip::this_device>(); }
SPVLOAD_DEVICE void __threadfence_system() { spvload_hip::fence<spvload_hip::all_devices>(); }

// Not every driver has work-group reductions, so the count is kept in shared memory.
SPVLOAD_DEVICE int __syncthreads_count(int predicate) {
  __shared__ int count;
  __syncthreads();
  // Every thread clears it, since any one of them may have returned.
  __atomic_store_n(&count, 0, __ATOMIC_RELAXED);
  __syncthreads();
  if (predicate) __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  __syncthreads();
  return count;
}
SPVLOAD_DEVICE int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
SPVLOAD_DEVICE int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }

template <class T> SPVLOAD_DEVICE T __ldg(const T *pointer) { return *pointer; }

// The device needs SPV_KHR_shader_clock for these.
SPVLOAD_DEVICE long long clock64() { return __spirv_ReadClockKHR(spvload_hip::this_device); }
SPVLOAD_DEVICE long long wall_clock64() { return clock64(); }
SPVLOAD_DEVICE long clock() { return clock64(); }

extern "C" __device__ int printf(const char *format, ...);
#include <cassert>
#include <cstdio>
#include <ctime>
#include <cstring>

// The loader makes a thread stop where it traps, and fails the launch.
__attribute__((noreturn)) SPVLOAD_DEVICE void abort() { __builtin_trap(); }
__attribute__((noreturn)) SPVLOAD_DEVICE void __trap() { __builtin_trap(); }
__attribute__((noreturn)) SPVLOAD_DEVICE void __assert_fail(const char *condition, const char *file, unsigned line, const char *) {
  printf("%s:%u: assertion failed: %s\n", file, line, condition);
  __builtin_trap();
}

__device__ inline void *operator new(size_t, void *place) noexcept { return place; }
__device__ inline void *operator new[](size_t, void *place) noexcept { return place; }

SPVLOAD_DEVICE void *memcpy(void *to, const void *from, size_t size) { return __builtin_memcpy(to, from, size); }
SPVLOAD_DEVICE void *memset(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }

#endif
