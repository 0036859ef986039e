// Device maths. llvm-spirv turns each __spirv_ocl_ call into the OpenCL instruction of that name.
#ifndef SPVLOAD_HIP_MATH_H
#define SPVLOAD_HIP_MATH_H

// Only a system header may overload what <cmath> declares constexpr.
#pragma clang system_header

#define SPVLOAD_DEVICE static __device__ inline __attribute__((always_inline))

#define SPVLOAD_MATH(name, parameters, arguments)                                         \
  __device__ float __spirv_ocl_##name parameters(float);                                  \
  __device__ double __spirv_ocl_##name parameters(double);                                \
  SPVLOAD_DEVICE float name##f parameters(float) { return __spirv_ocl_##name arguments; } \
  SPVLOAD_DEVICE float name parameters(float) { return __spirv_ocl_##name arguments; }    \
  SPVLOAD_DEVICE double name parameters(double) { return __spirv_ocl_##name arguments; }
#define SPVLOAD_ONE(T) (T x)
#define SPVLOAD_TWO(T) (T x, T y)
#define SPVLOAD_THREE(T) (T x, T y, T z)
#define SPVLOAD_SCALED(T) (T x, int y)
#define SPVLOAD_UNARY(name) SPVLOAD_MATH(name, SPVLOAD_ONE, (x))
#define SPVLOAD_BINARY(name) SPVLOAD_MATH(name, SPVLOAD_TWO, (x, y))

SPVLOAD_UNARY(acos) SPVLOAD_UNARY(acosh) SPVLOAD_UNARY(asin) SPVLOAD_UNARY(asinh) SPVLOAD_UNARY(atan)
SPVLOAD_UNARY(atanh) SPVLOAD_UNARY(cbrt) SPVLOAD_UNARY(ceil) SPVLOAD_UNARY(cos) SPVLOAD_UNARY(cosh)
SPVLOAD_UNARY(cospi) SPVLOAD_UNARY(erf) SPVLOAD_UNARY(erfc) SPVLOAD_UNARY(exp) SPVLOAD_UNARY(exp10)
SPVLOAD_UNARY(exp2) SPVLOAD_UNARY(expm1) SPVLOAD_UNARY(fabs) SPVLOAD_UNARY(floor) SPVLOAD_UNARY(lgamma)
SPVLOAD_UNARY(log) SPVLOAD_UNARY(log10) SPVLOAD_UNARY(log1p) SPVLOAD_UNARY(log2) SPVLOAD_UNARY(logb)
SPVLOAD_UNARY(rint) SPVLOAD_UNARY(round) SPVLOAD_UNARY(rsqrt) SPVLOAD_UNARY(sin) SPVLOAD_UNARY(sinh)
SPVLOAD_UNARY(sinpi) SPVLOAD_UNARY(sqrt) SPVLOAD_UNARY(tan) SPVLOAD_UNARY(tanh) SPVLOAD_UNARY(tgamma)
SPVLOAD_UNARY(trunc)
SPVLOAD_BINARY(atan2) SPVLOAD_BINARY(copysign) SPVLOAD_BINARY(fdim) SPVLOAD_BINARY(fmax) SPVLOAD_BINARY(fmin)
SPVLOAD_BINARY(fmod) SPVLOAD_BINARY(hypot) SPVLOAD_BINARY(nextafter) SPVLOAD_BINARY(pow) SPVLOAD_BINARY(remainder)
SPVLOAD_MATH(fma, SPVLOAD_THREE, (x, y, z))
SPVLOAD_MATH(ldexp, SPVLOAD_SCALED, (x, y))

#define SPVLOAD_FOR_REAL(T, f)                                                                 \
  SPVLOAD_DEVICE T pow(T x, int y) { return pow(x, T(y)); }                                    \
  SPVLOAD_DEVICE T abs(T x) { return fabs(x); }                                                \
  SPVLOAD_DEVICE void sincos##f(T x, T *sine, T *cosine) { *sine = sin(x), *cosine = cos(x); } \
  SPVLOAD_DEVICE void sincospi##f(T x, T *sine, T *cosine) { *sine = sinpi(x), *cosine = cospi(x); } \
  SPVLOAD_DEVICE bool isnan(T x) { return x != x; }                                            \
  SPVLOAD_DEVICE bool isinf(T x) { return fabs(x) == __builtin_inf##f(); }                     \
  SPVLOAD_DEVICE bool isfinite(T x) { return fabs(x) < __builtin_inf##f(); }                   \
  SPVLOAD_DEVICE bool signbit(T x) { return copysign(T(1), x) < 0; }
SPVLOAD_FOR_REAL(float, f)
SPVLOAD_FOR_REAL(double, )

// Defines a function as C names it, with `f` for floats and without for doubles, and adds C++'s
// overload of the plain name for floats.
#define SPVLOAD_DERIVED(R, name, parameters, result)                  \
  SPVLOAD_DEVICE R(float) name##f parameters(float) { return result; } \
  SPVLOAD_DEVICE R(float) name parameters(float) { return result; }   \
  SPVLOAD_DEVICE R(double) name parameters(double) { return result; }
#define SPVLOAD_SAME(T) T
#define SPVLOAD_INT(T) int
#define SPVLOAD_LONG(T) long
#define SPVLOAD_LONG_LONG(T) long long
#define SPVLOAD_WITH_INT(T) (T x, int *y)
#define SPVLOAD_WITH_LONG(T) (T x, long y)
#define SPVLOAD_TWO_WITH_INT(T) (T x, T y, int *z)
#define SPVLOAD_WITH_SAME(T) (T x, T *y)
__device__ int __spirv_ocl_ilogb(float);
__device__ int __spirv_ocl_ilogb(double);
SPVLOAD_DERIVED(SPVLOAD_INT, ilogb, SPVLOAD_ONE, __spirv_ocl_ilogb(x))
SPVLOAD_DERIVED(SPVLOAD_LONG, lround, SPVLOAD_ONE, round(x))
SPVLOAD_DERIVED(SPVLOAD_LONG, lrint, SPVLOAD_ONE, rint(x))
SPVLOAD_DERIVED(SPVLOAD_LONG_LONG, llround, SPVLOAD_ONE, round(x))
SPVLOAD_DERIVED(SPVLOAD_LONG_LONG, llrint, SPVLOAD_ONE, rint(x))
SPVLOAD_DERIVED(SPVLOAD_SAME, nearbyint, SPVLOAD_ONE, rint(x))
SPVLOAD_DERIVED(SPVLOAD_SAME, scalbn, SPVLOAD_SCALED, ldexp(x, y))
SPVLOAD_DERIVED(SPVLOAD_SAME, scalbln, SPVLOAD_WITH_LONG, ldexp(x, int(y < -9999 ? -9999 : y > 9999 ? 9999 : y)))
__device__ float __spirv_ocl_remquo(float, float, int *);
__device__ double __spirv_ocl_remquo(double, double, int *);
SPVLOAD_DERIVED(SPVLOAD_SAME, remquo, SPVLOAD_TWO_WITH_INT, __spirv_ocl_remquo(x, y, z))
SPVLOAD_DERIVED(SPVLOAD_SAME, frexp, SPVLOAD_WITH_INT, ldexp(x, -(*y = x != 0 && isfinite(x) ? ilogb(x) + 1 : 0)))
SPVLOAD_DERIVED(SPVLOAD_SAME, modf, SPVLOAD_WITH_SAME, (*y = trunc(x), copysign(isinf(x) ? 0 : x - *y, x)))
SPVLOAD_DERIVED(SPVLOAD_SAME, rcbrt, SPVLOAD_ONE, 1 / cbrt(x))
SPVLOAD_DERIVED(SPVLOAD_SAME, rhypot, SPVLOAD_TWO, 1 / hypot(x, y))
SPVLOAD_DERIVED(SPVLOAD_SAME, norm3d, SPVLOAD_THREE, hypot(hypot(x, y), z))
SPVLOAD_DERIVED(SPVLOAD_SAME, rnorm3d, SPVLOAD_THREE, 1 / norm3d(x, y, z))
SPVLOAD_DERIVED(SPVLOAD_SAME, normcdf, SPVLOAD_ONE, erfc(x * decltype(x)(-0.70710678118654752440)) / 2)

namespace spvload_hip {

// Solves erf(y) = x, where `rest` is 1 - x and not above 1, by Newton's method. In the tail it
// works on the logarithm of erfc, which is nearly straight.
template <class T> SPVLOAD_DEVICE T inverse_erf(T x, T rest) {
  if (!(rest > 0)) return rest == 0 ? T(__builtin_inff()) : T(__builtin_nanf(""));
  const T half_root_pi = 0.88622692545275801365;
  T y = x < T(0.5) ? x * half_root_pi : sqrt(-log(rest));
  for (int step = 0; step < 6; step++) {
    if (x < T(0.5)) {
      y -= (erf(y) - x) * exp(y * y) * half_root_pi;
    } else {
      T logarithm = log(erfc(y));
      y += (logarithm - log(rest)) * exp(logarithm + y * y) * half_root_pi;
    }
  }
  return y;
}

}  // namespace spvload_hip

SPVLOAD_DERIVED(SPVLOAD_SAME, erfinv, SPVLOAD_ONE, copysign(spvload_hip::inverse_erf(fabs(x), 1 - fabs(x)), x))
SPVLOAD_DERIVED(SPVLOAD_SAME, erfcinv, SPVLOAD_ONE, copysign(spvload_hip::inverse_erf(fabs(1 - x), fmin(x, 2 - x)), 1 - x))
SPVLOAD_DERIVED(SPVLOAD_SAME, normcdfinv, SPVLOAD_ONE, erfcinv(2 * x) * decltype(x)(-1.41421356237309504880))

SPVLOAD_DEVICE float hypot(float x, float y, float z) { return norm3d(x, y, z); }
SPVLOAD_DEVICE double hypot(double x, double y, double z) { return norm3d(x, y, z); }

SPVLOAD_DEVICE double nan(const char *) { return __builtin_nan(""); }
SPVLOAD_DEVICE float nanf(const char *) { return __builtin_nanf(""); }

SPVLOAD_DEVICE int abs(int x) { return x < 0 ? -x : x; }
SPVLOAD_DEVICE long abs(long x) { return x < 0 ? -x : x; }
SPVLOAD_DEVICE long long abs(long long x) { return x < 0 ? -x : x; }
SPVLOAD_DEVICE long labs(long x) { return abs(x); }
SPVLOAD_DEVICE long long llabs(long long x) { return abs(x); }

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <math.h>
#include <stdlib.h>

// These are not templates, so that they win over std::min and std::max where both are in scope.
#define SPVLOAD_MIN_MAX(R, A, B)                                             \
  __host__ __device__ inline R min(A a, B b) { return (R)b < (R)a ? b : a; } \
  __host__ __device__ inline R max(A a, B b) { return (R)a < (R)b ? b : a; }
#define SPVLOAD_MIXED(R, A) SPVLOAD_MIN_MAX(R, R, A) SPVLOAD_MIN_MAX(R, A, R)
#define SPVLOAD_INTEGERS(T) \
  SPVLOAD_MIN_MAX(T, T, T) SPVLOAD_MIN_MAX(unsigned T, unsigned T, unsigned T) SPVLOAD_MIXED(unsigned T, T)
SPVLOAD_INTEGERS(int)
SPVLOAD_INTEGERS(long)
SPVLOAD_INTEGERS(long long)
__host__ __device__ inline float min(float a, float b) { return fminf(a, b); }
__host__ __device__ inline float max(float a, float b) { return fmaxf(a, b); }
__host__ __device__ inline double min(double a, double b) { return fmin(a, b); }
__host__ __device__ inline double max(double a, double b) { return fmax(a, b); }
SPVLOAD_MIXED(double, float)

// The fast intrinsics call the ordinary functions, and are as accurate as those.
SPVLOAD_DEVICE float __sinf(float x) { return sinf(x); }
SPVLOAD_DEVICE float __cosf(float x) { return cosf(x); }
SPVLOAD_DEVICE float __tanf(float x) { return tanf(x); }
SPVLOAD_DEVICE void __sincosf(float x, float *sine, float *cosine) { sincosf(x, sine, cosine); }
SPVLOAD_DEVICE float __exp10f(float x) { return exp10f(x); }
SPVLOAD_DEVICE float __log10f(float x) { return log10f(x); }
SPVLOAD_DEVICE float fdividef(float x, float y) { return x / y; }
SPVLOAD_DEVICE float __expf(float x) { return expf(x); }
SPVLOAD_DEVICE float __logf(float x) { return logf(x); }
SPVLOAD_DEVICE float __log2f(float x) { return log2f(x); }
SPVLOAD_DEVICE float __powf(float x, float y) { return powf(x, y); }
SPVLOAD_DEVICE float __fdividef(float x, float y) { return x / y; }
SPVLOAD_DEVICE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

#undef SPVLOAD_INTEGERS
#undef SPVLOAD_MIXED
#undef SPVLOAD_MIN_MAX
#undef SPVLOAD_WITH_SAME
#undef SPVLOAD_TWO_WITH_INT
#undef SPVLOAD_WITH_LONG
#undef SPVLOAD_WITH_INT
#undef SPVLOAD_LONG_LONG
#undef SPVLOAD_LONG
#undef SPVLOAD_INT
#undef SPVLOAD_SAME
#undef SPVLOAD_DERIVED
#undef SPVLOAD_FOR_REAL
#undef SPVLOAD_BINARY
#undef SPVLOAD_UNARY
#undef SPVLOAD_SCALED
#undef SPVLOAD_THREE
#undef SPVLOAD_TWO
#undef SPVLOAD_ONE
#undef SPVLOAD_MATH
#endif
