// HIP's vector types, such as float4, with their make_ functions and element-wise operators.
#ifndef SPVLOAD_HIP_VECTOR_TYPES_H
#define SPVLOAD_HIP_VECTOR_TYPES_H

#include "hip_runtime_api.h"

namespace spvload_hip {

template <class T, int Size> struct vector;
template <class T> struct vector<T, 1> { T x; };
template <class T> struct alignas(2 * sizeof(T)) vector<T, 2> { T x, y; };
template <class T> struct vector<T, 3> { T x, y, z; };
template <class T> struct alignas(4 * sizeof(T)) vector<T, 4> { T x, y, z, w; };

// Lets `v * 2` convert the 2, instead of deducing another element type from it.
template <class T> struct scalar { using type = T; };

#define SPVLOAD_BOTH __host__ __device__ inline
#define SPVLOAD_OPERATOR(op)                                                                                             \
  template <class T> SPVLOAD_BOTH vector<T, 1> operator op(vector<T, 1> a, vector<T, 1> b) { return {T(a.x op b.x)}; }   \
  template <class T> SPVLOAD_BOTH vector<T, 2> operator op(vector<T, 2> a, vector<T, 2> b) {                             \
    return {T(a.x op b.x), T(a.y op b.y)};                                                                               \
  }                                                                                                                      \
  template <class T> SPVLOAD_BOTH vector<T, 3> operator op(vector<T, 3> a, vector<T, 3> b) {                             \
    return {T(a.x op b.x), T(a.y op b.y), T(a.z op b.z)};                                                                \
  }                                                                                                                      \
  template <class T> SPVLOAD_BOTH vector<T, 4> operator op(vector<T, 4> a, vector<T, 4> b) {                             \
    return {T(a.x op b.x), T(a.y op b.y), T(a.z op b.z), T(a.w op b.w)};                                                 \
  }                                                                                                                      \
  template <class T, int Size> SPVLOAD_BOTH vector<T, Size> operator op(vector<T, Size> a, typename scalar<T>::type b) { \
    return a op filled(a, b);                                                                                            \
  }                                                                                                                      \
  template <class T, int Size> SPVLOAD_BOTH vector<T, Size> operator op(typename scalar<T>::type a, vector<T, Size> b) { \
    return filled(b, a) op b;                                                                                            \
  }                                                                                                                      \
  template <class T, int Size, class U> SPVLOAD_BOTH vector<T, Size> &operator op##=(vector<T, Size> &a, U b) {          \
    return a = a op b;                                                                                                   \
  }

template <class T> SPVLOAD_BOTH vector<T, 1> filled(vector<T, 1>, T v) { return {v}; }
template <class T> SPVLOAD_BOTH vector<T, 2> filled(vector<T, 2>, T v) { return {v, v}; }
template <class T> SPVLOAD_BOTH vector<T, 3> filled(vector<T, 3>, T v) { return {v, v, v}; }
template <class T> SPVLOAD_BOTH vector<T, 4> filled(vector<T, 4>, T v) { return {v, v, v, v}; }

SPVLOAD_OPERATOR(+)
SPVLOAD_OPERATOR(-)
SPVLOAD_OPERATOR(*)
SPVLOAD_OPERATOR(/)

template <class T, int Size> SPVLOAD_BOTH vector<T, Size> operator-(vector<T, Size> a) { return a * T(-1); }

template <class T> SPVLOAD_BOTH bool operator==(vector<T, 1> a, vector<T, 1> b) { return a.x == b.x; }
template <class T> SPVLOAD_BOTH bool operator==(vector<T, 2> a, vector<T, 2> b) { return a.x == b.x && a.y == b.y; }
template <class T> SPVLOAD_BOTH bool operator==(vector<T, 3> a, vector<T, 3> b) {
  return a.x == b.x && a.y == b.y && a.z == b.z;
}
template <class T> SPVLOAD_BOTH bool operator==(vector<T, 4> a, vector<T, 4> b) {
  return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w;
}
template <class T, int Size> SPVLOAD_BOTH bool operator!=(vector<T, Size> a, vector<T, Size> b) { return !(a == b); }

}  // namespace spvload_hip

#define SPVLOAD_VECTORS(name, T)                                           \
  using name##1 = spvload_hip::vector<T, 1>;                               \
  using name##2 = spvload_hip::vector<T, 2>;                               \
  using name##3 = spvload_hip::vector<T, 3>;                               \
  using name##4 = spvload_hip::vector<T, 4>;                               \
  SPVLOAD_BOTH name##1 make_##name##1(T x) { return {x}; }                 \
  SPVLOAD_BOTH name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  SPVLOAD_BOTH name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  SPVLOAD_BOTH name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

SPVLOAD_VECTORS(char, char)
SPVLOAD_VECTORS(uchar, unsigned char)
SPVLOAD_VECTORS(short, short)
SPVLOAD_VECTORS(ushort, unsigned short)
SPVLOAD_VECTORS(int, int)
SPVLOAD_VECTORS(uint, unsigned)
SPVLOAD_VECTORS(long, long)
SPVLOAD_VECTORS(ulong, unsigned long)
SPVLOAD_VECTORS(longlong, long long)
SPVLOAD_VECTORS(ulonglong, unsigned long long)
SPVLOAD_VECTORS(float, float)
SPVLOAD_VECTORS(double, double)

#undef SPVLOAD_VECTORS
#undef SPVLOAD_OPERATOR
#undef SPVLOAD_BOTH
#endif
