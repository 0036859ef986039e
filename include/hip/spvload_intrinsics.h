// Integer intrinsics, and those that read a number's bits as another type.
#ifndef SPVLOAD_HIP_INTRINSICS_H
#define SPVLOAD_HIP_INTRINSICS_H
#pragma clang system_header

#include "spvload_math.h"

SPVLOAD_DEVICE int __popc(unsigned x) { return __builtin_popcount(x); }
SPVLOAD_DEVICE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
SPVLOAD_DEVICE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
SPVLOAD_DEVICE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
SPVLOAD_DEVICE int __ffs(int x) { return 32 - __clz(x & (0u - x)); }
SPVLOAD_DEVICE int __ffsll(long long x) { return 64 - __clzll(x & (0ull - x)); }
SPVLOAD_DEVICE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
SPVLOAD_DEVICE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
SPVLOAD_DEVICE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
SPVLOAD_DEVICE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
SPVLOAD_DEVICE long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
SPVLOAD_DEVICE double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

SPVLOAD_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
SPVLOAD_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
SPVLOAD_DEVICE double __hiloint2double(int high, int low) {
  return __longlong_as_double((unsigned long long)high << 32 | (unsigned)low);
}

SPVLOAD_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
SPVLOAD_DEVICE unsigned long long __brevll(unsigned long long x) {
  return (unsigned long long)__brev(x) << 32 | __brev(x >> 32);
}

SPVLOAD_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

SPVLOAD_DEVICE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) << min(by, 32u) >> 32;
}
SPVLOAD_DEVICE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) >> min(by, 32u);
}
SPVLOAD_DEVICE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return __funnelshift_lc(low, high, by & 31);
}
SPVLOAD_DEVICE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return __funnelshift_rc(low, high, by & 31);
}

__device__ long __spirv_ocl_s_mul_hi(long, long);
__device__ unsigned long __spirv_ocl_u_mul_hi(unsigned long, unsigned long);
SPVLOAD_DEVICE long long __mul64hi(long long x, long long y) { return __spirv_ocl_s_mul_hi(x, y); }
SPVLOAD_DEVICE unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return __spirv_ocl_u_mul_hi(x, y);
}
SPVLOAD_DEVICE int __mulhi(int x, int y) { return (long long)x * y >> 32; }
SPVLOAD_DEVICE unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
SPVLOAD_DEVICE unsigned __umul24(unsigned x, unsigned y) { return (x & 0xFFFFFF) * (y & 0xFFFFFF); }
SPVLOAD_DEVICE int __mul24(int x, int y) {
  return unsigned(int(unsigned(x) << 8) >> 8) * unsigned(int(unsigned(y) << 8) >> 8);
}

SPVLOAD_DEVICE int __hadd(int x, int y) { return (x & y) + ((x ^ y) >> 1); }
SPVLOAD_DEVICE int __rhadd(int x, int y) { return (x | y) - ((x ^ y) >> 1); }
SPVLOAD_DEVICE unsigned __uhadd(unsigned x, unsigned y) { return (x & y) + ((x ^ y) >> 1); }
SPVLOAD_DEVICE unsigned __urhadd(unsigned x, unsigned y) { return (x | y) - ((x ^ y) >> 1); }
SPVLOAD_DEVICE unsigned __sad(int x, int y, unsigned sum) { return sum + max(x, y) - min(x, y); }
SPVLOAD_DEVICE unsigned __usad(unsigned x, unsigned y, unsigned sum) { return sum + max(x, y) - min(x, y); }

#endif
