// 16-bit floating point, for hip_fp16.h and hip_bf16.h. Values are stored as bits and computed as
// float, so the device needs no extension, and the host gets the same results.
#ifndef SPVLOAD_HIP_NARROW_H
#define SPVLOAD_HIP_NARROW_H

#include <cmath>
#include <type_traits>

#include "hip_runtime.h"

#define SPVLOAD_BOTH __host__ __device__ inline __attribute__((always_inline))

namespace spvload_hip {

enum class toward { nearest, zero, below, above };

template <class To, class From> SPVLOAD_BOTH To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Rounds to odd: an inexact result gets its last bit set. Rounding that float again to 16 bits then
// gives the same result as rounding the exact value once.
SPVLOAD_BOTH float sticky(float nearest, bool is_too_large, bool is_too_small) {
  unsigned bits = same_bits<unsigned>(nearest);
  if (!is_too_large && !is_too_small) return nearest;
  return same_bits<float>((bits - (bits >> 31 ? is_too_small : is_too_large)) | 1);
}

SPVLOAD_BOTH float sticky(float x) { return x; }
SPVLOAD_BOTH float sticky(double x) { return sticky(float(x), float(x) > x, float(x) < x); }

template <class T, typename std::enable_if<std::is_integral<T>::value, int>::type = 0> SPVLOAD_BOTH float sticky(T x) {
  unsigned long long size = x < T(0) ? 0ull - (unsigned long long)x : (unsigned long long)x;
  int dropped = size >> 24 ? 40 - __builtin_clzll(size) : 0;
  unsigned long long kept = size >> dropped << dropped;
  float result = float(kept == size ? size : kept | 1ull << dropped);
  return x < T(0) ? -result : result;
}

template <int ExponentBits> struct narrow_raw { unsigned short x; };

template <int ExponentBits> struct narrow {
  enum : int { fraction = 15 - ExponentBits, bias = (1 << (ExponentBits - 1)) - 1, infinity = 0x7FFF >> fraction << fraction };
  unsigned short bits;

  narrow() = default;
  __host__ __device__ constexpr narrow(narrow_raw<ExponentBits> raw) : bits(raw.x) {}
  template <class T, class = decltype(sticky(T()))> SPVLOAD_BOTH narrow(T x) : narrow(rounded(sticky(x), toward::nearest)) {}

  static SPVLOAD_BOTH narrow of_bits(unsigned bits) { return narrow_raw<ExponentBits>{(unsigned short)bits}; }

  static SPVLOAD_BOTH narrow rounded(float x, toward mode) {
    unsigned all = same_bits<unsigned>(x), sign = all >> 16 & 0x8000, size = all & 0x7FFFFFFF;
    if (size >= 0x7F800000) return of_bits(sign | (size == 0x7F800000 ? infinity : 0x7FFF));
    int exponent = int(size >> 23 ? size >> 23 : 1) - 127 + bias;
    unsigned digits = (size & 0x7FFFFF) | (size >> 23 ? 0x800000 : 0);
    int shift = 23 - fraction + (exponent < 1 ? 1 - exponent : 0);
    shift = shift < 25 ? shift : 25;
    unsigned kept = (digits >> shift) + (exponent > 1 ? (exponent - 1) << fraction : 0);
    unsigned rest = digits & ((1u << shift) - 1), tie = 1u << (shift - 1);
    bool is_outward = mode == (sign ? toward::below : toward::above);
    kept += mode == toward::nearest ? rest + (kept & 1) > tie : is_outward && rest;
    unsigned most = infinity - (mode != toward::nearest && !is_outward);
    return of_bits(sign | (kept < most ? kept : most));
  }

  SPVLOAD_BOTH operator narrow_raw<ExponentBits>() const { return {bits}; }

  SPVLOAD_BOTH operator float() const {
    if (ExponentBits == 8) return same_bits<float>(unsigned(bits) << 16);
    unsigned size = bits & 0x7FFF, moved = size << (23 - fraction);
    unsigned normal = size >= infinity ? moved | 0x7F800000 : moved + ((127 - bias) << 23);
    unsigned small = same_bits<unsigned>(float(size) / (1 << 24));
    return same_bits<float>((bits & 0x8000u) << 16 | (size >> fraction ? normal : small));
  }

  // A float has more than twice the digits of these types, so computing in float and rounding again
  // gives the correctly rounded result.
#define SPVLOAD_OPERATOR(op)                                                                 \
  friend SPVLOAD_BOTH narrow operator op(narrow a, narrow b) { return float(a) op float(b); } \
  SPVLOAD_BOTH narrow &operator op##=(narrow b) { return *this = *this op b; }
  SPVLOAD_OPERATOR(+) SPVLOAD_OPERATOR(-) SPVLOAD_OPERATOR(*) SPVLOAD_OPERATOR(/)
#undef SPVLOAD_OPERATOR
#define SPVLOAD_OPERATOR(op) \
  friend SPVLOAD_BOTH bool operator op(narrow a, narrow b) { return float(a) op float(b); }
  SPVLOAD_OPERATOR(==) SPVLOAD_OPERATOR(!=) SPVLOAD_OPERATOR(<) SPVLOAD_OPERATOR(<=) SPVLOAD_OPERATOR(>) SPVLOAD_OPERATOR(>=)
#undef SPVLOAD_OPERATOR
  SPVLOAD_BOTH narrow operator+() const { return *this; }
  SPVLOAD_BOTH narrow operator-() const { return of_bits(bits ^ 0x8000); }
  SPVLOAD_BOTH narrow &operator++() { return *this += 1; }
  SPVLOAD_BOTH narrow &operator--() { return *this -= 1; }

  // Computes a * b + c with one rounding. The product is exact in a float, and the sum's rounding
  // error is recovered by subtraction.
  static SPVLOAD_BOTH narrow fused(float a, float b, float c) {
    float product = a * b, sum = product + c, of_c = sum - product;
    float error = (product - (sum - of_c)) + (c - of_c);
    return sticky(sum, error < 0, error > 0);
  }
};

template <class T> struct alignas(4) narrow_pair {
  T x, y;

  narrow_pair() = default;
  __host__ __device__ constexpr narrow_pair(T low, T high) : x(low), y(high) {}

#define SPVLOAD_OPERATOR(op)                                                                                    \
  friend SPVLOAD_BOTH narrow_pair operator op(narrow_pair a, narrow_pair b) { return {a.x op b.x, a.y op b.y}; } \
  SPVLOAD_BOTH narrow_pair &operator op##=(narrow_pair b) { return *this = *this op b; }
  SPVLOAD_OPERATOR(+) SPVLOAD_OPERATOR(-) SPVLOAD_OPERATOR(*) SPVLOAD_OPERATOR(/)
#undef SPVLOAD_OPERATOR
  SPVLOAD_BOTH narrow_pair operator-() const { return {-x, -y}; }
  friend SPVLOAD_BOTH bool operator==(narrow_pair a, narrow_pair b) { return a.x == b.x && a.y == b.y; }
  friend SPVLOAD_BOTH bool operator!=(narrow_pair a, narrow_pair b) { return a.x != b.x && a.y != b.y; }
};

#ifdef __HIP__
// OpenCL has no 16-bit atomics, so this uses compare-and-swap on the 32-bit word that holds the value.
template <class T> SPVLOAD_DEVICE T add_within_word(T *cell, T value) {
  unsigned offset = (size_t)cell & 2, *word = (unsigned *)((char *)cell - offset);
  unsigned shift = 8 * offset, mask = (sizeof(T) == 2 ? 0xFFFFu : ~0u) << shift;
  for (unsigned old = atomicOr(word, 0), found;; old = found) {
    T before = same_bits<T>(old >> shift), after = before + value;
    unsigned bits = 0;
    __builtin_memcpy(&bits, &after, sizeof after);
    if ((found = atomicCAS(word, old, (old & ~mask) | bits << shift)) == old) return before;
  }
}
#endif

}  // namespace spvload_hip

#include "spvload_narrow_functions.h"

#endif
