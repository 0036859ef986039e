// Clang's built-ins and all of <cmath> give on the device what they give on the host.
#include <cmath>

#include "common.h"

// A function's three names: C++'s, C's and clang's.
#define NAMES(X, name, ...) X(std::name(__VA_ARGS__)) X(OF_TYPE(name, __VA_ARGS__)) X(OF_TYPE(__builtin_##name, __VA_ARGS__))
#define OF_TYPE(name, ...) [&] { if constexpr (sizeof(T) == 4) return name##f(__VA_ARGS__); else return name(__VA_ARGS__); }()
#define ONE(X, a, b, c, d) NAMES(X, a, x) NAMES(X, b, x) NAMES(X, c, x) NAMES(X, d, x)
#define TWO(X, a, b) NAMES(X, a, y, x) NAMES(X, b, y, x)

// x is 0.625, y is 2.75 and n is 3, which the compiler cannot know.
#define REALS(X)                                                                                                 \
  ONE(X, acos, asin, asinh, atan) ONE(X, atanh, cbrt, ceil, cos) ONE(X, cosh, erf, erfc, exp)                    \
  ONE(X, exp2, expm1, fabs, floor) ONE(X, ilogb, lgamma, llrint, llround) ONE(X, log, log10, log1p, log2)        \
  ONE(X, logb, lrint, lround, nearbyint) ONE(X, rint, round, sin, sinh) ONE(X, sqrt, tan, tanh, tgamma)          \
  NAMES(X, trunc, y) NAMES(X, acosh, y) TWO(X, atan2, copysign) TWO(X, fdim, fmax) TWO(X, fmin, fmod)            \
  TWO(X, hypot, nextafter) TWO(X, pow, remainder) NAMES(X, fma, x, y, x) NAMES(X, ldexp, x, n)                   \
  NAMES(X, scalbn, x, n) NAMES(X, scalbln, x, n) NAMES(X, frexp, y, &whole) X(whole) NAMES(X, modf, y, &part)    \
  X(part) NAMES(X, remquo, y, x, &whole) X(whole & 7) X(std::hypot(x, y, x)) X(std::abs(-x))                     \
  X(std::isfinite(x)) X(std::isinf(y / (n - 3))) X(std::isnan(x)) X(std::isnormal(x)) X(std::signbit(-x))        \
  X(std::fpclassify(x)) X(std::fpclassify(x - x)) X(std::isgreater(x, y)) X(std::isgreaterequal(x, x))           \
  X(std::isless(x, y)) X(std::islessequal(y, x)) X(std::islessgreater(x, y)) X(std::isunordered(x, y))           \
  X(__builtin_isinf_sign(-y / (n - 3))) X(__builtin_issubnormal(x)) X(__builtin_iszero(x))                       \
  X(__builtin_isfpclass(x, 0x100)) X(__builtin_elementwise_roundeven(y)) X(OF_TYPE(__builtin_powi, x, n))        \
  X(OF_TYPE(__builtin_exp10, x)) X(__real__(complex * complex)) X(__imag__(y / complex))

#define OVERFLOW(X, operation, a, b)                                                                             \
  X(__builtin_##operation##_overflow(a, b, &byte)) X(byte) X(__builtin_##operation##_overflow(a, b, &word))      \
  X(word) X(__builtin_##operation##_overflow(long(a) * (1l << 32), long(b), &wide)) X(wide)                             \
  X(__builtin_##operation##_overflow(u, big, &unsigned_wide)) X(unsigned_wide)
#define WIDTHS(X, name) X(__builtin_##name##8(u)) X(__builtin_##name##16(u)) X(__builtin_##name##32(u)) X(__builtin_##name##64(big))
#define ROTATE(X, name) X(__builtin_##name##8(u, n)) X(__builtin_##name##16(u, n)) X(__builtin_##name##32(u, n)) X(__builtin_##name##64(big, n))
#define BITS(X, name) X(__builtin_##name(u)) X(__builtin_##name##ll(big))
#define BOTH_SIGNS(X, name) X(__builtin_elementwise_##name(int(u), -n)) X(__builtin_elementwise_##name(u, ~0u - n))
#define REDUCE(X, name) X(__builtin_reduce_##name(vector))

#define INTEGERS(X)                                                                                              \
  OVERFLOW(X, add, INT_MAX - 2, n) OVERFLOW(X, sub, INT_MIN + 2, n) OVERFLOW(X, mul, 1 << 30, n) OVERFLOW(X, mul, n, -n) \
  X(__builtin_addc(~0u, u, 1, &carry)) X(carry) X(__builtin_subc(1, u, 0, &carry)) X(carry)                      \
  WIDTHS(X, bitreverse) ROTATE(X, rotateleft) ROTATE(X, rotateright) BITS(X, clz) BITS(X, ctz) BITS(X, clrsb)    \
  BITS(X, ffs) BITS(X, parity) BITS(X, popcount) X(__builtin_bswap16(u)) X(__builtin_bswap32(u))                 \
  X(__builtin_bswap64(big)) X(__builtin_abs(-n)) X(__builtin_llabs(-n)) BOTH_SIGNS(X, add_sat) BOTH_SIGNS(X, sub_sat) \
  BOTH_SIGNS(X, min) BOTH_SIGNS(X, max) REDUCE(X, add) REDUCE(X, mul) REDUCE(X, min) REDUCE(X, max) REDUCE(X, and) \
  REDUCE(X, or) REDUCE(X, xor) X(__builtin_shufflevector(vector, vector, 3, 2)[0]) X(__builtin_expect(n, 0))      \
  X(__builtin_expect_with_probability(n, 3, 0.9)) X(__builtin_unpredictable(n)) X(__builtin_constant_p(n))       \
  X(__builtin_annotation(n, "note")) X(__builtin_flt_rounds()) X((__builtin_prefetch(text), __builtin_assume(n > 0), n)) \
  X(__builtin_strlen(text + n)) X(__builtin_memcmp(text, text + n, n) < 0) X(*__builtin_launder(text))           \
  X((__builtin_memmove(text + 1, text, n), text[n])) X((__builtin_memset(text, 'x', n), text[n - 1]))            \
  X((__builtin_memcpy(text, text + 4, n), text[1])) X((__builtin_memcpy_inline(text, text + 5, 2), text[0]))     \
  X(*(char *)__builtin_assume_aligned(text, 1)) X(__builtin_align_up(n, 8)) X(__builtin_bit_cast(int, float(n)))

#define STORE(expression) *out++ = expression;
#define TEXT(expression) #expression,

template <class T> __host__ __device__ void reals(T *out, T x, T y, int n) {
  int whole;
  T part;
  using Complex = std::conditional_t<sizeof(T) == 4, _Complex float, _Complex double>;
  Complex complex = {x, y};
  REALS(STORE)
}

__host__ __device__ void integers(unsigned long *out, unsigned u, unsigned long big, int n) {
  typedef int Four __attribute__((ext_vector_type(4)));
  Four vector = {n, -n, 7, int(u % 100)};
  char text[] = "abcdefgh";
  signed char byte;
  int word;
  unsigned carry;
  long wide;
  unsigned long unsigned_wide;
  INTEGERS(STORE)
}

template <class T> __global__ void reals_on_device(T *out, T x, T y, int n) { reals(out, x, y, n); }
__global__ void integers_on_device(unsigned long *out, unsigned u, unsigned long big, int n) { integers(out, u, big, n); }

template <class T> void check_reals(double tolerance) {
  const char *texts[] = {REALS(TEXT)};
  std::vector<T> wanted(std::size(texts));
  T *out = upload(wanted);
  volatile int three = 3;
  reals<T>(wanted.data(), 0.625, 2.75, three);
  reals_on_device<T><<<1, 1>>>(out, 0.625, 2.75, 3);
  LAUNCHED;
  for (size_t i = 0; i < wanted.size(); i++)
    if (!(std::abs(fetch(out + i) - wanted[i]) <= tolerance * std::abs(wanted[i]))) equal(fetch(out + i), wanted[i], texts[i], i);
}

void everything() {
  check_reals<float>(1e-5);
  if (device_properties().arch.hasDoubles) check_reals<double>(1e-13);
  const char *texts[] = {INTEGERS(TEXT)};
  std::vector<unsigned long> wanted(std::size(texts));
  unsigned long *out = upload(wanted), big = 0x0123456789ABCD00;
  volatile int three = 3;
  integers(wanted.data(), 0x80F01234, big, three);
  integers_on_device<<<1, 1>>>(out, 0x80F01234, big, 3);
  LAUNCHED;
  for (size_t i = 0; i < wanted.size(); i++) equal(long(fetch(out + i) - wanted[i]), 0, texts[i], i);
}

int main(int, char **arguments) {
  CASE(everything);
  return 2;
}
