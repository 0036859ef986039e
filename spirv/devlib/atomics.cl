// Floating-point atomics. The caller passes a generic pointer as an integer.
// Compile with BITS as 32 or 64, and one of ADD, NATIVE_ADD and MIN_MAX.

#if BITS == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
typedef double real;
typedef ulong word;
#define NAME(operation) __chip_atomic_##operation##_f64
#else
typedef float real;
typedef uint word;
#define NAME(operation) __chip_atomic_##operation##_f32
#endif

enum { ALL_DEVICES = 0, THIS_DEVICE = 1, RELAXED = 0 };

__attribute__((overloadable)) word __spirv_AtomicLoad(generic word *, int scope, int order);
__attribute__((overloadable)) word __spirv_AtomicCompareExchange(generic word *, int scope, int order_if_equal,
                                                                 int order_if_not, word wanted, word expected);
__attribute__((overloadable)) real __spirv_AtomicFAddEXT(generic real *, int scope, int order, real);

// Bits are compared, not numbers, so a NaN in memory cannot make the loop endless.
#define BY_SWAP(operation, scope, updated)                                                          \
  real NAME(operation)(ulong address, real value) {                                                 \
    generic word *cell = (generic word *)address;                                                   \
    word seen = __spirv_AtomicLoad(cell, scope, RELAXED);                                           \
    for (;;) {                                                                                      \
      real old = __builtin_astype(seen, real);                                                      \
      word wanted = __builtin_astype((real)(updated), word);                                        \
      word found = __spirv_AtomicCompareExchange(cell, scope, RELAXED, RELAXED, wanted, seen);      \
      if (found == seen) return old;                                                                \
      seen = found;                                                                                 \
    }                                                                                               \
  }

#if defined(ADD)
BY_SWAP(add, THIS_DEVICE, old + value)
BY_SWAP(add_system, ALL_DEVICES, old + value)
#elif defined(MIN_MAX)
BY_SWAP(min, THIS_DEVICE, value < old ? value : old)
BY_SWAP(min_system, ALL_DEVICES, value < old ? value : old)
BY_SWAP(max, THIS_DEVICE, value > old ? value : old)
BY_SWAP(max_system, ALL_DEVICES, value > old ? value : old)
#elif defined(NATIVE_ADD)
real NAME(add)(ulong address, real value) {
  return __spirv_AtomicFAddEXT((generic real *)address, THIS_DEVICE, RELAXED, value);
}
real NAME(add_system)(ulong address, real value) {
  return __spirv_AtomicFAddEXT((generic real *)address, ALL_DEVICES, RELAXED, value);
}
#endif
