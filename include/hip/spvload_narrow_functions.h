// HIP's functions on 16-bit floating point. SPVLOAD_NARROW declares them for a type T and its
// two-element vector P. `n` is how the functions' names spell the type.
#ifndef SPVLOAD_HIP_NARROW_FUNCTIONS_H
#define SPVLOAD_HIP_NARROW_FUNCTIONS_H

#include "spvload_narrow.h"

#define SPVLOAD_NARROW_FROM(T, n, From, from, mode, way) \
  SPVLOAD_BOTH T __##from##2##n##_##mode(From x) { return T::rounded(spvload_hip::sticky(x), spvload_hip::toward::way); }

#define SPVLOAD_NARROW_MODE(T, n, mode, way)                                                                     \
  SPVLOAD_NARROW_FROM(T, n, float, float, mode, way)                                                             \
  SPVLOAD_NARROW_INTEGER(T, n, short, short, mode, way) SPVLOAD_NARROW_INTEGER(T, n, unsigned short, ushort, mode, way) \
  SPVLOAD_NARROW_INTEGER(T, n, int, int, mode, way) SPVLOAD_NARROW_INTEGER(T, n, unsigned, uint, mode, way)      \
  SPVLOAD_NARROW_INTEGER(T, n, long long, ll, mode, way) SPVLOAD_NARROW_INTEGER(T, n, unsigned long long, ull, mode, way)

#define SPVLOAD_NARROW_UNARY(T, P, name, result)   \
  SPVLOAD_BOTH T __h##name(T a) { return result; } \
  SPVLOAD_BOTH P __h##name##2(P a) { return {__h##name(a.x), __h##name(a.y)}; }

#define SPVLOAD_NARROW_BINARY(T, P, name, result)       \
  SPVLOAD_BOTH T __h##name(T a, T b) { return result; } \
  SPVLOAD_BOTH P __h##name##2(P a, P b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }

#define SPVLOAD_NARROW_ARITHMETIC(T, P, name, op)                                           \
  SPVLOAD_NARROW_BINARY(T, P, name, a op b)                                                 \
  SPVLOAD_BOTH T __h##name##_sat(T a, T b) { return __hmin(__hmax(a op b, T(0)), T(1)); } \
  SPVLOAD_BOTH P __h##name##2_sat(P a, P b) { return {__h##name##_sat(a.x, b.x), __h##name##_sat(a.y, b.y)}; }

// The forms that end in u are also true for a NaN.
#define SPVLOAD_NARROW_TEST(T, P, name, result)                                                             \
  SPVLOAD_BOTH bool __h##name(T a, T b) { return result; }                                                  \
  SPVLOAD_BOTH P __h##name##2(P a, P b) { return {T(__h##name(a.x, b.x)), T(__h##name(a.y, b.y))}; }        \
  SPVLOAD_BOTH bool __hb##name##2(P a, P b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
#define SPVLOAD_NARROW_TESTS(T, P, name, op)                            \
  SPVLOAD_NARROW_TEST(T, P, name, a op b && !__hisnan(a) && !__hisnan(b)) \
  SPVLOAD_NARROW_TEST(T, P, name##u, a op b || __hisnan(a) || __hisnan(b))

#ifdef __HIP__
#define SPVLOAD_NARROW_INTEGER(T, n, Integer, name, mode, way)         \
  SPVLOAD_NARROW_FROM(T, n, Integer, name, mode, way)                  \
  SPVLOAD_DEVICE Integer __##n##2##name##_##mode(T x) {                \
    return spvload_hip::saturated<Integer>(SPVLOAD_WHOLE_##mode(float(x))); \
  }
#define SPVLOAD_WHOLE_rn rint
#define SPVLOAD_WHOLE_rz trunc
#define SPVLOAD_WHOLE_rd floor
#define SPVLOAD_WHOLE_ru ceil

#define SPVLOAD_NARROW_MATH(T, P, name, function)               \
  SPVLOAD_DEVICE T h##name(T a) { return function(float(a)); } \
  SPVLOAD_DEVICE P h2##name(P a) { return {h##name(a.x), h##name(a.y)}; }

#define SPVLOAD_NARROW_ON_DEVICE(T, P)                                                                          \
  SPVLOAD_NARROW_MATH(T, P, sqrt, sqrt) SPVLOAD_NARROW_MATH(T, P, rsqrt, rsqrt) SPVLOAD_NARROW_MATH(T, P, rcp, 1 /) \
  SPVLOAD_NARROW_MATH(T, P, sin, sin) SPVLOAD_NARROW_MATH(T, P, cos, cos) SPVLOAD_NARROW_MATH(T, P, exp, exp)   \
  SPVLOAD_NARROW_MATH(T, P, exp2, exp2) SPVLOAD_NARROW_MATH(T, P, exp10, exp10) SPVLOAD_NARROW_MATH(T, P, log, log) \
  SPVLOAD_NARROW_MATH(T, P, log2, log2) SPVLOAD_NARROW_MATH(T, P, log10, log10)                                 \
  SPVLOAD_NARROW_MATH(T, P, ceil, ceil) SPVLOAD_NARROW_MATH(T, P, floor, floor)                                 \
  SPVLOAD_NARROW_MATH(T, P, trunc, trunc) SPVLOAD_NARROW_MATH(T, P, rint, rint)                                 \
  SPVLOAD_DEVICE T unsafeAtomicAdd(T *cell, T value) { return spvload_hip::add_within_word(cell, value); }      \
  SPVLOAD_DEVICE P unsafeAtomicAdd(P *cell, P value) { return spvload_hip::add_within_word(cell, value); }
#else
#define SPVLOAD_NARROW_INTEGER SPVLOAD_NARROW_FROM
#define SPVLOAD_NARROW_ON_DEVICE(T, P)
#endif

#define SPVLOAD_NARROW(T, P, n)                                                                              \
  SPVLOAD_BOTH T __float2##n(float x) { return x; }                                                          \
  SPVLOAD_BOTH T __double2##n(double x) { return x; }                                                        \
  SPVLOAD_BOTH float __##n##2float(T x) { return x; }                                                        \
  SPVLOAD_NARROW_MODE(T, n, rn, nearest) SPVLOAD_NARROW_MODE(T, n, rz, zero)                                 \
  SPVLOAD_NARROW_MODE(T, n, rd, below) SPVLOAD_NARROW_MODE(T, n, ru, above)                                  \
  SPVLOAD_BOTH T __ushort_as_##n(unsigned short bits) { return T::of_bits(bits); }                           \
  SPVLOAD_BOTH T __short_as_##n(short bits) { return T::of_bits(bits); }                                     \
  SPVLOAD_BOTH unsigned short __##n##_as_ushort(T x) { return x.bits; }                                      \
  SPVLOAD_BOTH short __##n##_as_short(T x) { return x.bits; }                                                \
  SPVLOAD_BOTH P make_##n##2(T low, T high) { return {low, high}; }                                          \
  SPVLOAD_BOTH P __halves2##n##2(T low, T high) { return {low, high}; }                                      \
  SPVLOAD_BOTH P __##n##2##n##2(T x) { return {x, x}; }                                                      \
  SPVLOAD_BOTH P __float2##n##2_rn(float x) { return {x, x}; }                                               \
  SPVLOAD_BOTH P __floats2##n##2_rn(float low, float high) { return {low, high}; }                           \
  SPVLOAD_BOTH P __float22##n##2_rn(float2 a) { return {a.x, a.y}; }                                         \
  SPVLOAD_BOTH float2 __##n##22float2(P a) { return make_float2(a.x, a.y); }                                 \
  SPVLOAD_BOTH T __low2##n(P a) { return a.x; }                                                              \
  SPVLOAD_BOTH T __high2##n(P a) { return a.y; }                                                             \
  SPVLOAD_BOTH float __low2float(P a) { return a.x; }                                                        \
  SPVLOAD_BOTH float __high2float(P a) { return a.y; }                                                       \
  SPVLOAD_BOTH P __low2##n##2(P a) { return {a.x, a.x}; }                                                    \
  SPVLOAD_BOTH P __high2##n##2(P a) { return {a.y, a.y}; }                                                   \
  SPVLOAD_BOTH P __lows2##n##2(P a, P b) { return {a.x, b.x}; }                                              \
  SPVLOAD_BOTH P __highs2##n##2(P a, P b) { return {a.y, b.y}; }                                             \
  SPVLOAD_BOTH P __lowhigh2highlow(P a) { return {a.y, a.x}; }                                               \
  SPVLOAD_BOTH bool __hisnan(T a) { return (a.bits & 0x7FFF) > T::infinity; }                                \
  SPVLOAD_BOTH int __hisinf(T a) { return (a.bits & 0x7FFF) != T::infinity ? 0 : a.bits >> 15 ? -1 : 1; }    \
  SPVLOAD_NARROW_UNARY(T, P, neg, -a) SPVLOAD_NARROW_UNARY(T, P, abs, T::of_bits(a.bits & 0x7FFF))           \
  SPVLOAD_NARROW_BINARY(T, P, max, __hisnan(a) || a < b ? b : a)                                             \
  SPVLOAD_NARROW_BINARY(T, P, min, __hisnan(a) || b < a ? b : a)                                             \
  SPVLOAD_NARROW_ARITHMETIC(T, P, add, +) SPVLOAD_NARROW_ARITHMETIC(T, P, sub, -)                            \
  SPVLOAD_NARROW_ARITHMETIC(T, P, mul, *)                                                                    \
  SPVLOAD_BOTH T __hdiv(T a, T b) { return a / b; }                                                          \
  SPVLOAD_BOTH P __h2div(P a, P b) { return a / b; }                                                         \
  SPVLOAD_BOTH T __hfma(T a, T b, T c) { return T::fused(a, b, c); }                                         \
  SPVLOAD_BOTH P __hfma2(P a, P b, P c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }           \
  SPVLOAD_NARROW_TESTS(T, P, eq, ==) SPVLOAD_NARROW_TESTS(T, P, ne, !=) SPVLOAD_NARROW_TESTS(T, P, lt, <)    \
  SPVLOAD_NARROW_TESTS(T, P, le, <=) SPVLOAD_NARROW_TESTS(T, P, gt, >) SPVLOAD_NARROW_TESTS(T, P, ge, >=)    \
  SPVLOAD_NARROW_ON_DEVICE(T, P)

#endif
