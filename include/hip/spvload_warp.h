// Warp functions. spvload-hipcc makes each kernel that uses one require subgroups of 32. On a
// device without them, the loader computes these functions through local memory.
#ifndef SPVLOAD_HIP_WARP_H
#define SPVLOAD_HIP_WARP_H
#pragma clang system_header

#include "spvload_device.h"

static constexpr int warpSize = 32;

// A lane that only receives often passes an uninitialised value. This attribute stops the compiler
// from treating that as undefined behaviour.
#define SPVLOAD_SENT __attribute__((maybe_undef))

namespace spvload_hip {
using lanes = unsigned __attribute__((ext_vector_type(4)));
}

__device__ unsigned __spirv_BuiltInSubgroupLocalInvocationId();
__device__ __attribute__((convergent)) unsigned __spirv_GroupNonUniformShuffle(int scope, unsigned, unsigned lane);
__device__ __attribute__((convergent)) spvload_hip::lanes __spirv_GroupNonUniformBallot(int scope, bool);

SPVLOAD_DEVICE unsigned __lane_id() { return __spirv_BuiltInSubgroupLocalInvocationId(); }

namespace spvload_hip {

template <class T> SPVLOAD_DEVICE T from_lane(SPVLOAD_SENT T value, unsigned lane) {
  constexpr int count = (sizeof(T) + 3) / 4;
  unsigned words[count] = {};
  __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int i = 0; i < count; i++) words[i] = __spirv_GroupNonUniformShuffle(this_warp, words[i], lane);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}

// The bits of a lane's number that count within its part of the warp.
SPVLOAD_DEVICE unsigned within(int width) { return (width - 1) & (warpSize - 1); }

}  // namespace spvload_hip

template <class T> SPVLOAD_DEVICE T __shfl(SPVLOAD_SENT T value, int lane, int width = warpSize) {
  unsigned mask = spvload_hip::within(width);
  return spvload_hip::from_lane(value, (__lane_id() & ~mask) | (lane & mask));
}

template <class T> SPVLOAD_DEVICE T __shfl_up(SPVLOAD_SENT T value, unsigned distance, int width = warpSize) {
  unsigned own = __lane_id();
  return spvload_hip::from_lane(value, distance > (own & spvload_hip::within(width)) ? own : own - distance);
}

template <class T> SPVLOAD_DEVICE T __shfl_down(SPVLOAD_SENT T value, unsigned distance, int width = warpSize) {
  unsigned own = __lane_id();
  return spvload_hip::from_lane(value, distance > (~own & spvload_hip::within(width)) ? own : own + distance);
}

template <class T> SPVLOAD_DEVICE T __shfl_xor(SPVLOAD_SENT T value, int flipped, int width = warpSize) {
  unsigned own = __lane_id(), other = own ^ flipped;
  return spvload_hip::from_lane(value, other > (own | spvload_hip::within(width)) ? own : other);
}

SPVLOAD_DEVICE unsigned long long __ballot(int predicate) {
  return __spirv_GroupNonUniformBallot(spvload_hip::this_warp, predicate != 0).x;
}
SPVLOAD_DEVICE unsigned long long __activemask() { return __ballot(1); }
SPVLOAD_DEVICE int __any(int predicate) { return __ballot(predicate) != 0; }
SPVLOAD_DEVICE int __all(int predicate) { return __ballot(!predicate) == 0; }

template <class T> SPVLOAD_DEVICE unsigned long long __match_any(T value) {
  unsigned long long active = __activemask(), same = 0;
  for (int lane = 0; lane < warpSize; lane++) {
    T other = __shfl(value, lane);
    bool is_same = true;
    for (size_t i = 0; i < sizeof(T); i++) is_same &= ((char *)&other)[i] == ((char *)&value)[i];
    same |= (unsigned long long)is_same << lane;
  }
  return same & active;
}

template <class T> SPVLOAD_DEVICE unsigned long long __match_all(T value, int *are_same) {
  unsigned long long active = __activemask();
  *are_same = __match_any(value) == active;
  return *are_same ? active : 0;
}

// The ballot's result is not used. It is there so that spvload-hipcc sees a warp function.
SPVLOAD_DEVICE void __syncwarp(unsigned long long = ~0ull) {
  __spirv_GroupNonUniformBallot(spvload_hip::this_warp, true);
  __spirv_ControlBarrier(spvload_hip::this_warp, spvload_hip::this_block, spvload_hip::acquire_release);
}

#define SPVLOAD_MASKED(name, Operand)                                                                        \
  template <class T>                                                                                         \
  SPVLOAD_DEVICE T name##_sync(unsigned long long, SPVLOAD_SENT T value, Operand by, int width = warpSize) { \
    return name(value, by, width);                                                                           \
  }
SPVLOAD_MASKED(__shfl, int)
SPVLOAD_MASKED(__shfl_up, unsigned)
SPVLOAD_MASKED(__shfl_down, unsigned)
SPVLOAD_MASKED(__shfl_xor, int)
#undef SPVLOAD_MASKED
#undef SPVLOAD_SENT

SPVLOAD_DEVICE unsigned long long __ballot_sync(unsigned long long mask, int predicate) {
  return __ballot(predicate) & mask;
}
SPVLOAD_DEVICE int __any_sync(unsigned long long mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
SPVLOAD_DEVICE int __all_sync(unsigned long long mask, int predicate) { return !__any_sync(mask, !predicate); }
template <class T> SPVLOAD_DEVICE unsigned long long __match_any_sync(unsigned long long mask, T value) {
  return __match_any(value) & mask;
}
template <class T> SPVLOAD_DEVICE unsigned long long __match_all_sync(unsigned long long mask, T value, int *are_same) {
  *are_same = __match_any_sync(mask, value) == (mask & __activemask());
  return *are_same ? mask : 0;
}

#endif
