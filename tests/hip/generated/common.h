// What generated programs are written in. The same program is compiled as HIP, as CUDA, or as host C++.
#pragma once
#include <cstdint>
#include <cstdio>
#include <type_traits>
#include <vector>

using u64 = unsigned long long;
// A block writes one result for each thread, and then has these cells for its atomics.
enum { THREADS = 96, CELLS = 8, BLOCKS = 2, WORDS = BLOCKS * (THREADS + CELLS) };

#if defined(__HIP__) || defined(__CUDACC__)
#include "on_device.h"
#else
#include "on_host.h"
#endif

template <class T> __device__ u64 quotient(T a, T b) { return b == 0 || b == T(-1) ? a : a / b; }
template <class T> __device__ u64 rest(T a, T b) { return b == 0 || b == T(-1) ? a : a % b; }

// Computes in an integer of `Bits` bits. Where the compiler has no such type, 128 bits are cut down to it.
#ifdef __HIP__
template <int Bits> using Unsigned = unsigned _BitInt(Bits);
template <int Bits> using Signed = _BitInt(Bits);
template <int Bits> __device__ Unsigned<Bits> cut(Unsigned<Bits> x) { return x; }
template <int Bits> __device__ Signed<Bits> with_sign(Unsigned<Bits> x) { return x; }
#else
template <int> using Unsigned = unsigned __int128;
template <int Bits> __device__ Unsigned<Bits> cut(Unsigned<Bits> x) { return x << (128 - Bits) >> (128 - Bits); }
template <int Bits> __device__ __int128 with_sign(Unsigned<Bits> x) { return __int128(x << (128 - Bits)) >> (128 - Bits); }
#endif

template <int Bits, int Op> __device__ u64 odd(u64 a, u64 b, u64 c) {
  using U = Unsigned<Bits>;
  constexpr int high = Bits > 64 ? Bits - 64 : 0;
  U x = cut<Bits>(U(a) << high ^ U(b)), y = cut<Bits>(U(c) << high ^ U(a)) >> int(b % Bits), z = x;
  auto sx = with_sign<Bits>(x), sy = with_sign<Bits>(cut<Bits>(c & 1 ? U(0) - y : y));
  int step = c % Bits;
  if (Op == 0) z = x + y;
  if (Op == 1) z = x - y;
  if (Op == 2) z = x * y;
  if (Op == 3 && y != 0) z = x / y;
  if (Op == 4 && y != 0) z = x % y;
  if (Op == 5 && sy != 0 && sy != -1) z = sx / sy;
  if (Op == 6 && sy != 0 && sy != -1) z = sx % sy;
  if (Op == 7) z = x << step;
  if (Op == 8) z = sx >> step;
  if (Op == 9) z = sx < sy ? sx : sy;
  if (Op == 10) z = x > y ? U(x - y) : U(0);
  if (Op == 11) z = (~x & y) | U(sx >= sy);
  return u64(cut<Bits>(z)) * 3 + u64(with_sign<Bits>(z) >> high);
}

struct __attribute__((packed)) Three { unsigned char low; unsigned short high; };
struct Record { Three three; u64 wide : 40; int narrow : 5; short list[3]; };

static __device__ NOINLINE Record turned(Record record, u64 x) {
  record.list[x % 3] ^= record.narrow;
  record.three = {(unsigned char)record.wide, (unsigned short)(record.three.low + x)};
  return record;
}

static __device__ NOINLINE u64 before(const u64 *end, int steps) { return end ? end[-steps] : 7; }

// The lane in `lanes` that is the next from `start` on.
static __device__ int lane_from(unsigned lanes, u64 start) {
  while (!(lanes >> start % 32 & 1)) start++;
  return start % 32;
}

template <class Kernel> void report(int seed, Kernel kernel, unsigned width, unsigned height) {
  std::vector<u64> words(WORDS);
  int status = run(kernel, width, height, words, seed * 0x9E3779B97F4A7C15ull);
  u64 hash = 0;
  for (u64 word : words) hash = (hash ^ word) * 0x100000001B3 + (hash >> 29);
  printf("seed %d: status %d, hash %llx\n", seed, status, hash);
  fflush(stdout);
}
