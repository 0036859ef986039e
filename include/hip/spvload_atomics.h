// Atomics in device code, each for the block, the device and the system.
#ifndef SPVLOAD_HIP_ATOMICS_H
#define SPVLOAD_HIP_ATOMICS_H
#pragma clang system_header

#include "spvload_device.h"

#define SPVLOAD_ATOMIC(name, T, instruction, scope)                        \
  __device__ T __spirv_Atomic##instruction(T *, int, int, T);              \
  SPVLOAD_DEVICE T name(T *cell, T value) {                                \
    return __spirv_Atomic##instruction(cell, scope, spvload_hip::relaxed, value); \
  }

// `sign` is S for a signed type and U for an unsigned one, as in SPIR-V's instruction names.
#define SPVLOAD_INTEGER_ATOMICS(T, sign, suffix, scope)                                                         \
  SPVLOAD_ATOMIC(atomicAdd##suffix, T, IAdd, scope) SPVLOAD_ATOMIC(atomicSub##suffix, T, ISub, scope)           \
  SPVLOAD_ATOMIC(atomicMin##suffix, T, sign##Min, scope) SPVLOAD_ATOMIC(atomicMax##suffix, T, sign##Max, scope) \
  SPVLOAD_ATOMIC(atomicAnd##suffix, T, And, scope) SPVLOAD_ATOMIC(atomicOr##suffix, T, Or, scope)               \
  SPVLOAD_ATOMIC(atomicXor##suffix, T, Xor, scope) SPVLOAD_ATOMIC(atomicExch##suffix, T, Exchange, scope)       \
  __device__ T __spirv_AtomicCompareExchange(T *, int, int, int, T, T);                                         \
  SPVLOAD_DEVICE T atomicCAS##suffix(T *cell, T expected, T value) {                                            \
    return __spirv_AtomicCompareExchange(cell, scope, spvload_hip::relaxed, spvload_hip::relaxed, value, expected); \
  }

#define SPVLOAD_WRAPPING(name, suffix, next)                               \
  SPVLOAD_DEVICE unsigned name##suffix(unsigned *cell, unsigned limit) {   \
    for (unsigned old = atomicOr##suffix(cell, 0), found;; old = found)    \
      if ((found = atomicCAS##suffix(cell, old, next)) == old) return old; \
  }

// The loader links these in, in the form that suits the device.
#define SPVLOAD_SUPPLIED(name, T, function)                 \
  extern "C" __device__ T function(uint64_t cell, T value); \
  SPVLOAD_DEVICE T name(T *cell, T value) { return function((uint64_t)cell, value); }
#define SPVLOAD_REAL_ATOMICS(T, Bits, suffix, supplied)                                                 \
  SPVLOAD_SUPPLIED(atomicAdd##suffix, T, __chip_atomic_add##supplied)                                   \
  SPVLOAD_SUPPLIED(atomicMin##suffix, T, __chip_atomic_min##supplied)                                   \
  SPVLOAD_SUPPLIED(atomicMax##suffix, T, __chip_atomic_max##supplied)                                   \
  SPVLOAD_DEVICE T atomicSub##suffix(T *cell, T value) { return atomicAdd##suffix(cell, -value); }      \
  SPVLOAD_DEVICE T atomicExch##suffix(T *cell, T value) {                                               \
    return __builtin_bit_cast(T, atomicExch##suffix((Bits *)cell, __builtin_bit_cast(Bits, value)));    \
  }                                                                                                     \
  SPVLOAD_DEVICE T atomicCAS##suffix(T *cell, T expected, T value) {                                    \
    Bits old = __builtin_bit_cast(Bits, expected);                                                      \
    return __builtin_bit_cast(T, atomicCAS##suffix((Bits *)cell, old, __builtin_bit_cast(Bits, value))); \
  }

#define SPVLOAD_ATOMICS(suffix, scope, supplied)                            \
  SPVLOAD_INTEGER_ATOMICS(int, S, suffix, spvload_hip::scope)               \
  SPVLOAD_INTEGER_ATOMICS(unsigned, U, suffix, spvload_hip::scope)          \
  SPVLOAD_INTEGER_ATOMICS(unsigned long, U, suffix, spvload_hip::scope)     \
  SPVLOAD_INTEGER_ATOMICS(long long, S, suffix, spvload_hip::scope)         \
  SPVLOAD_INTEGER_ATOMICS(unsigned long long, U, suffix, spvload_hip::scope) \
  SPVLOAD_WRAPPING(atomicInc, suffix, old >= limit ? 0 : old + 1)           \
  SPVLOAD_WRAPPING(atomicDec, suffix, old == 0 || old > limit ? limit : old - 1) \
  SPVLOAD_REAL_ATOMICS(float, unsigned, suffix, supplied##_f32)             \
  SPVLOAD_REAL_ATOMICS(double, unsigned long long, suffix, supplied##_f64)

SPVLOAD_ATOMICS(, this_device, )
SPVLOAD_ATOMICS(_block, this_block, )
SPVLOAD_ATOMICS(_system, all_devices, _system)

SPVLOAD_DEVICE float unsafeAtomicAdd(float *cell, float value) { return atomicAdd(cell, value); }
SPVLOAD_DEVICE double unsafeAtomicAdd(double *cell, double value) { return atomicAdd(cell, value); }
SPVLOAD_DEVICE float safeAtomicAdd(float *cell, float value) { return atomicAdd(cell, value); }
SPVLOAD_DEVICE double safeAtomicAdd(double *cell, double value) { return atomicAdd(cell, value); }

#undef SPVLOAD_ATOMICS
#undef SPVLOAD_REAL_ATOMICS
#undef SPVLOAD_SUPPLIED
#undef SPVLOAD_WRAPPING
#undef SPVLOAD_INTEGER_ATOMICS
#undef SPVLOAD_ATOMIC

#endif
