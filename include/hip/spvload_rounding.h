// Conversions and arithmetic with a rounding mode: to nearest (rn), zero (rz), down (rd) or up (ru).
// OpenCL's arithmetic rounds only to nearest. For the other modes, the rounding error is computed,
// and the result moves to the neighbouring value if it was rounded the wrong way.
#ifndef SPVLOAD_HIP_ROUNDING_H
#define SPVLOAD_HIP_ROUNDING_H
#pragma clang system_header

#include "spvload_math.h"

namespace spvload_hip {

enum class rounding { rn, rz, rd, ru };

// Rounds `nearest` as the mode asks. `error` has the sign of the exact result minus `nearest`.
template <rounding Mode, class T> SPVLOAD_DEVICE T corrected(T nearest, T error) {
  bool goes_up = Mode == rounding::ru || (Mode == rounding::rz && nearest < 0);
  bool goes_down = Mode == rounding::rd || (Mode == rounding::rz && nearest > 0);
  if (goes_up && error > 0) return nextafter(nearest, T(INFINITY));
  return goes_down && error < 0 ? nextafter(nearest, T(-INFINITY)) : nearest;
}

// If finite operands overflowed to infinity, the exact result is smaller in magnitude, so the error
// has the opposite sign.
template <class T> SPVLOAD_DEVICE T unless_overflowed(T nearest, T x, T y, T error) {
  return isinf(nearest) && isfinite(x) && isfinite(y) && y != 0 ? -nearest : error;
}

template <rounding Mode, class T> SPVLOAD_DEVICE T sum(T x, T y) {
#pragma clang fp reassociate(off)
  T nearest = Mode == rounding::rd ? -(-x - y) : x + y, of_y = nearest - x;
  return corrected<Mode>(nearest, unless_overflowed(nearest, x, y, (x - (nearest - of_y)) + (y - of_y)));
}

template <rounding Mode, class T> SPVLOAD_DEVICE T product(T x, T y) {
  T nearest = x * y;
  return corrected<Mode>(nearest, unless_overflowed(nearest, x, y, fma(x, y, -nearest)));
}

template <rounding Mode, class T> SPVLOAD_DEVICE T quotient(T x, T y) {
  T nearest = x / y;
  return corrected<Mode>(nearest, unless_overflowed(nearest, x, y, fma(-nearest, y, x) * copysign(T(1), y)));
}

template <rounding Mode, class T> SPVLOAD_DEVICE T root(T x) {
  T nearest = sqrt(x);
  return corrected<Mode>(nearest, fma(-nearest, nearest, x));
}

// Converts to an integer. A NaN gives 0, and a value out of range gives the nearest limit.
template <class Integer, class T> SPVLOAD_DEVICE Integer saturated(T whole) {
  constexpr Integer least = Integer(-1) < 0 ? Integer(1ull << (8 * sizeof(Integer) - 1)) : 0, most = ~least;
  return whole != whole ? 0 : whole <= T(least) ? least : whole >= T(most) ? most : Integer(whole);
}

// Converts an integer to floating point. Converting back gives the rounding error, and needs only
// 64-bit integers, which every device has.
template <rounding Mode, class T, class Integer> SPVLOAD_DEVICE T converted(Integer x) {
  T nearest = x;
  bool is_beyond = nearest >= T(Integer(1ull << (8 * sizeof(Integer) - 2))) * (Integer(-1) < 0 ? 2 : 4);
  Integer back = saturated<Integer>(nearest);
  return corrected<Mode>(nearest, T(is_beyond || back > x ? -1 : back < x));
}

}  // namespace spvload_hip

#define SPVLOAD_ARITHMETIC(T, t, mode)                                                                             \
  SPVLOAD_DEVICE T __##t##add_##mode(T x, T y) { return spvload_hip::sum<spvload_hip::rounding::mode>(x, y); }     \
  SPVLOAD_DEVICE T __##t##sub_##mode(T x, T y) { return __##t##add_##mode(x, -y); }                                \
  SPVLOAD_DEVICE T __##t##mul_##mode(T x, T y) { return spvload_hip::product<spvload_hip::rounding::mode>(x, y); } \
  SPVLOAD_DEVICE T __##t##div_##mode(T x, T y) { return spvload_hip::quotient<spvload_hip::rounding::mode>(x, y); } \
  SPVLOAD_DEVICE T __##t##rcp_##mode(T x) { return __##t##div_##mode(1, x); }                                      \
  SPVLOAD_DEVICE T __##t##sqrt_##mode(T x) { return spvload_hip::root<spvload_hip::rounding::mode>(x); }

#define SPVLOAD_CONVERSIONS(T, Integer, name, mode, to_whole)                                                  \
  SPVLOAD_DEVICE Integer __##T##2##name##_##mode(T x) { return spvload_hip::saturated<Integer>(to_whole(x)); } \
  SPVLOAD_DEVICE T __##name##2##T##_##mode(Integer x) {                                                        \
    return spvload_hip::converted<spvload_hip::rounding::mode, T>(x);                                          \
  }

#define SPVLOAD_FOR_REAL(T, t, mode, to_whole)          \
  SPVLOAD_ARITHMETIC(T, t, mode)                        \
  SPVLOAD_CONVERSIONS(T, int, int, mode, to_whole)      \
  SPVLOAD_CONVERSIONS(T, unsigned, uint, mode, to_whole) \
  SPVLOAD_CONVERSIONS(T, long long, ll, mode, to_whole) \
  SPVLOAD_CONVERSIONS(T, unsigned long long, ull, mode, to_whole)

#define SPVLOAD_MODE(mode, to_whole)                                                                       \
  SPVLOAD_FOR_REAL(float, f, mode, to_whole)                                                               \
  SPVLOAD_FOR_REAL(double, d, mode, to_whole)                                                              \
  SPVLOAD_DEVICE float __double2float_##mode(double x) {                                                   \
    float nearest = x;                                                                                     \
    return spvload_hip::corrected<spvload_hip::rounding::mode>(nearest, float((x > nearest) - (x < nearest))); \
  }

SPVLOAD_MODE(rn, rint)
SPVLOAD_MODE(rz, trunc)
SPVLOAD_MODE(rd, floor)
SPVLOAD_MODE(ru, ceil)

SPVLOAD_DEVICE float __fmaf_rn(float x, float y, float z) { return fma(x, y, z); }
SPVLOAD_DEVICE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
SPVLOAD_DEVICE float __frsqrt_rn(float x) { return rsqrt(x); }

#undef SPVLOAD_MODE
#undef SPVLOAD_FOR_REAL
#undef SPVLOAD_CONVERSIONS
#undef SPVLOAD_ARITHMETIC

#endif
