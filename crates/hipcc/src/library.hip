// The functions of the C library that clang calls by name for its built-ins, and <cmath> through those.
// It is compiled for a program that needs one of them, and only that one is linked in.
#define DEVICE __attribute__((device))
#define EXPORT extern "C" DEVICE

// `F` is the suffix that C gives the functions for this type. A device's long double is a double.
#define FOR_EACH_TYPE(DEFINE, ...) DEFINE(float, f, __VA_ARGS__) DEFINE(double, , __VA_ARGS__) DEFINE(double, l, __VA_ARGS__)
#define OPENCL(T, F, R, name, parameters, arguments) \
  DEVICE R(T) __spirv_ocl_##name parameters(T);      \
  EXPORT R(T) name##F parameters(T) { return __spirv_ocl_##name arguments; }
#define SAME(T) T
#define INT(T) int
#define ONE(T) (T x)
#define TWO(T) (T x, T y)
#define WITH_INT(T) (T x, int y)
#define WITH_POINTER(T) (T x, T *y)
#define WITH_QUOTIENT(T) (T x, T y, int *z)
#define UNARY(name) FOR_EACH_TYPE(OPENCL, SAME, name, ONE, (x))
#define BINARY(name) FOR_EACH_TYPE(OPENCL, SAME, name, TWO, (x, y))

UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(cosh) UNARY(erf) UNARY(erfc)
UNARY(exp10) UNARY(expm1) UNARY(lgamma) UNARY(log1p) UNARY(logb) UNARY(rint) UNARY(round) UNARY(sinh) UNARY(tan)
UNARY(tanh) UNARY(tgamma)
BINARY(atan2) BINARY(fdim) BINARY(fmod) BINARY(hypot) BINARY(nextafter) BINARY(remainder)
FOR_EACH_TYPE(OPENCL, INT, ilogb, ONE, (x))
FOR_EACH_TYPE(OPENCL, SAME, ldexp, WITH_INT, (x, y))
FOR_EACH_TYPE(OPENCL, SAME, modf, WITH_POINTER, (x, y))
FOR_EACH_TYPE(OPENCL, SAME, remquo, WITH_QUOTIENT, (x, y, z))

#define DERIVED(T, F, ...)                                                                              \
  EXPORT long lround##F(T x) { return round##F(x); }                                                    \
  EXPORT long llround##F(T x) { return round##F(x); }                                                   \
  EXPORT long lrint##F(T x) { return rint##F(x); }                                                      \
  EXPORT long llrint##F(T x) { return rint##F(x); }                                                     \
  EXPORT T canonicalize##F(T x) { return x; }                                                           \
  EXPORT T scalbn##F(T x, int y) { return ldexp##F(x, y); }                                             \
  EXPORT T scalbln##F(T x, long y) { return ldexp##F(x, y < -9999 ? -9999 : y > 9999 ? 9999 : y); }     \
  EXPORT T nexttoward##F(T x, double y) { return x == y || y != y ? y : nextafter##F(x, x < y ? __builtin_inff() : -__builtin_inff()); }
FOR_EACH_TYPE(DERIVED, )

// Clang calls the product only where the plain formula gave NaN, which it may for an infinite factor.
#define COMPLEX(T, letter)                                                                    \
  EXPORT _Complex T __mul##letter##c3(T a, T b, T c, T d) {                                   \
    T scale = settle_infinity(a, b) | settle_infinity(c, d) ? __builtin_inff() : 1;           \
    return {scale * (a * c - b * d), scale * (a * d + b * c)};                                \
  }                                                                                           \
  EXPORT _Complex T __div##letter##c3(T a, T b, T c, T d) {                                   \
    if (c == 0 && d == 0) return {a / c, b / c};                                              \
    bool is_large = settle_infinity(a, b), is_small = settle_infinity(c, d);                  \
    T scale = (is_large ? __builtin_inff() : 1) * (is_small ? 0 : 1);                         \
    if (__builtin_elementwise_abs(c) < __builtin_elementwise_abs(d)) {       \
      T ratio = c / d, size = c * ratio + d;                                                  \
      return {scale * ((a * ratio + b) / size), scale * ((b * ratio - a) / size)};            \
    }                                                                                         \
    T ratio = d / c, size = d * ratio + c;                                                    \
    return {scale * ((b * ratio + a) / size), scale * ((b - a * ratio) / size)};              \
  }

// Turns an infinite complex number into its direction, and returns whether it was one.
template <class T> static DEVICE bool settle_infinity(T &real, T &imaginary) {
  if (!__builtin_isinf(real) && !__builtin_isinf(imaginary)) return false;
  real = __builtin_elementwise_copysign(T(__builtin_isinf(real) != 0), real);
  imaginary = __builtin_elementwise_copysign(T(__builtin_isinf(imaginary) != 0), imaginary);
  return true;
}
COMPLEX(float, s)
COMPLEX(double, d)

EXPORT int memcmp(const void *left, const void *right, unsigned long size) {
  auto *one = (const unsigned char *)left, *other = (const unsigned char *)right;
  for (unsigned long i = 0; i < size; i++)
    if (one[i] != other[i]) return one[i] - other[i];
  return 0;
}

EXPORT unsigned long strlen(const char *text) {
  unsigned long length = 0;
  while (text[length]) length++;
  return length;
}
