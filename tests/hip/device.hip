// Dynamic shared memory, block votes, intrinsics, narrow floats and fences.
#include <hip/hip_bf16.h>
#include <hip/hip_complex.h>
#include <hip/hip_fp16.h>

#include <cfenv>
#include <random>

#include "common.h"

extern __shared__ char everyones[];

__device__ __noinline__ int second_word() { return ((int *)everyones)[1]; }

template <class T> __global__ void reverse(T *cells, int *seen) {
  HIP_DYNAMIC_SHARED(long, room)
  T *own = (T *)room;
  extern __shared__ int rows[][2];
  __shared__ int fixed;
  own[threadIdx.x] = cells[threadIdx.x], fixed = 7;
  __syncthreads();
  cells[threadIdx.x] = own[blockDim.x - 1 - threadIdx.x];
  if (threadIdx.x == 0) seen[0] = second_word() + fixed, seen[1] = rows[1][1], seen[2] = size_t(own) % 16;
}

void dynamic_shared() {
  std::vector<int> numbers(64);
  for (int i = 0; i < 64; i++) numbers[i] = 10 * i;
  int *cells = upload(numbers), *seen = zeros<int>(3);
  reverse<<<1, 64, 64 * sizeof(int)>>>(cells, seen);
  LAUNCHED;
  EQUAL(fetch(cells), 630), EQUAL(fetch(cells + 63), 0);
  EQUAL(fetch(seen), 17), EQUAL(fetch(seen + 1), 30), EQUAL(fetch(seen + 2), 0);
  long *wide = upload<long>({1, 2, 3});
  reverse<<<1, 3, 3 * sizeof(long)>>>(wide, seen);
  EQUAL(fetch(wide), 3);
  reverse<<<1, 1, 1 << 30>>>(cells, seen);
  EQUAL(hipGetLastError(), hipErrorLaunchOutOfResources);
}

struct Counts { int count, all, not_all, any, none, system; unsigned wrapped; float real; __half2 pair; __half halves[2]; };

__global__ void vote(Counts *out) {
  int own = threadIdx.y * blockDim.x + threadIdx.x;
  int count = __syncthreads_count(own % 3 == 0), all = __syncthreads_and(own < 50), not_all = __syncthreads_and(own);
  int any = __syncthreads_or(own == 49), none = __syncthreads_or(own == 50);
  if (own == 17) out->count = count, out->all = all, out->not_all = not_all, out->any = any, out->none = none;
  atomicAdd_system(&out->system, own), atomicInc_system(&out->wrapped, 29), atomicAdd_system(&out->real, 0.5f);
  unsafeAtomicAdd(&out->pair, __half2(1, 2)), unsafeAtomicAdd(&out->halves[own > 9], __half(1));
}

void votes_and_atomics() {
  Counts *out = zeros<Counts>();
  vote<<<1, dim3(10, 5)>>>(out);
  LAUNCHED;
  Counts c = fetch(out);
  TRUE(c.count == 17 && c.all && !c.not_all && c.any && !c.none);
  EQUAL(c.system, 1225), EQUAL(c.wrapped, 20), EQUAL(c.real, 25);
  EQUAL(float(c.pair.y), 100), EQUAL(float(c.halves[0]), 10), EQUAL(float(c.halves[1]), 40);
}

// `one` is 1, which the compiler cannot know.
#define FACTS(X)                                                                                               \
  X(__brev(one + 2), 0xC0000000) X(__brevll(one) >> 60, 8) X(__byte_perm(0x33221100 * one, 0x77665544, 0x0572), 0x00557722) \
  X(__mulhi(-one, 1 << 30), -1) X(__umulhi(0x80000000 * one, 6), 3) X(__mul24(0x1FFFFFF * one, 5), -5)         \
  X(__umul24(0x1000003 * one, 5), 15) X(__mul64hi(-one, 1ll << 62), -1) X(__umul64hi((1ull << 63) * one, 6), 3) \
  X(__hadd(INT_MAX * one, INT_MAX), INT_MAX) X(__rhadd(one, 2), 2) X(__sad(-one, 4, 10), 15)                   \
  X(__funnelshift_l(0x80000000, one, 33), 3) X(__funnelshift_rc(0, 9 * one, 40), 9)                            \
  X(__float2int_rn(2.5f * one), 2) X(__float2int_rd(-0.5f * one), -1) X(__float2uint_ru(-3.0f * one), 0)       \
  X(__float2int_rz(1e20f * one), INT_MAX) X(__double2ll_ru(1.25 * one), 2) X(__float2int_rn(NAN * one), 0)     \
  X(__hiloint2double(__double2hiint(1.5 * one), __double2loint(1.5)), 1.5) X(__fmul_rz(3e38f * one, 2), __FLT_MAX__) \
  X(__ull2float_rd(~0ull * one), 0x1.fffffep63) X(__half2int_ru(__half(1.25f * one)), 2)                       \
  X(float(hsqrt(__half(9 * one))), 3) X(float(__hfma(__half(0x1.004p0f * one), __half(0x1.004p0f), __half(-1))), 0x1p-9) \
  X(__high2float(__hmul2(__floats2half2_rn(one, 3), __float2half2_rn(0.5f))), 1.5)                             \
  X(float(__float2bfloat16(257.0f * one) + __hip_bfloat16(2)), 258) X(frexpf(24.0f * one, &exponent), 0.75) X(exponent, 5) \
  X(pow(2.0f * one, 1 + one), 4) X(llrintf(3.5f * one), 4) X(fabs(erf(erfinv(0.3 * one)) - 0.3) < 1e-14, 1)                                   \
  X(fabs(normcdf(normcdfinv(1e-9 * one)) / 1e-9 - 1) < 1e-12, 1) X(fabsf(erff(erfinvf(-0.9f * one)) + 0.9f) < 1e-6f, 1) \
  X(hipCimagf(hipCdivf(make_hipFloatComplex(0, 4 * one), make_hipFloatComplex(2, 0))), 2)

__global__ void state_facts(double *out, int one) {
  int exponent;
#define STORE(found, wanted) *out++ = found;
  FACTS(STORE)
}

void intrinsics() {
  double *out = zeros<double>(64);
  state_facts<<<1, 1>>>(out, 1);
  LAUNCHED;
#define COMPARE(found, wanted) equal(fetch(out++), wanted, #found, __LINE__);
  FACTS(COMPARE)
}

struct Sample { float x, y; long long whole; float results[4][6]; __half halves[4]; };

__global__ void round_each_way(Sample *samples) {
  Sample &s = samples[blockIdx.x * blockDim.x + threadIdx.x];
#define WAY(i, mode)                                                                                          \
  s.results[i][0] = __fadd_##mode(s.x, s.y), s.results[i][1] = __fmul_##mode(s.x, s.y);                       \
  s.results[i][2] = __fdiv_##mode(s.x, s.y), s.results[i][3] = __fsqrt_##mode(fabsf(s.x));                    \
  s.results[i][4] = __ll2float_##mode(s.whole), s.results[i][5] = __double2float_##mode(double(s.x) * s.y);   \
  s.halves[i] = __float2half_##mode(s.x);
  WAY(0, rn) WAY(1, rz) WAY(2, rd) WAY(3, ru)
}

// The half that lies each way from a float, found by searching all of them.
unsigned short half_beside(float x, int way) {
  auto value = [](int bits) { return bits < 0x400 ? ldexp(bits, -24) : ldexp(0x400 + (bits & 0x3FF), (bits >> 10) - 25); };
  int inner = 0;
  while (inner < 0x7BFF && value(inner + 1) <= fabs(x)) inner++;
  double gone = fabs(x) - value(inner), left = value(inner + 1) - fabs(x);
  bool is_outward = way == 0 ? gone > left || (gone == left && inner % 2) : gone > 0 && way == (x < 0 ? 2 : 3);
  return (x < 0) << 15 | (inner + is_outward);
}

void rounding() {
  std::mt19937_64 random(1);
  auto real = [&] { return ldexpf(int(random()) >> random() % 24, int(random() % 44) - 48) + 0x1p-60f; };
  std::vector<Sample> samples(256);
  for (Sample &s : samples) s.x = real(), s.y = real(), s.whole = (long long)random() >> random() % 50;
  Sample *on_device = upload(samples);
  round_each_way<<<4, 64>>>(on_device);
  LAUNCHED;
  for (int i = 0; i < 256 * 4; i++) {
    Sample s = fetch(on_device + i / 4);
    int way = i % 4, modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    volatile float x = s.x, y = s.y;
    volatile long long whole = s.whole;
    fesetround(modes[way]);
    volatile float wanted[] = {x + y, x * y, x / y, sqrtf(fabsf(x)), float(whole), x * y};
    fesetround(FE_TONEAREST);
    for (int which = 0; which < 6; which++) equal(s.results[way][which], wanted[which], "a rounded result", 10 * way + which);
    EQUAL(__half_as_ushort(s.halves[way]), half_beside(s.x, way));
  }
  for (int bits = 0; bits < 1 << 16; bits++) {
    __half h = __ushort_as_half(bits);
    TRUE(__hisnan(h) ? std::isnan(float(h)) : __half_as_ushort(__half(float(h))) == bits);
  }
}

// Two blocks each store, fence, and load what the other stored. They must never both miss it.
__global__ void race(volatile int *flags, int *seen, volatile int *round, int rounds) {
  int own = blockIdx.x;
  for (int i = 0; i < rounds; i++) {
    round[32 * own] = i + 1;
    // The other block may not be running.
    for (int spins = 0; round[32 * (1 - own)] <= i; spins++)
      if (spins > 20000000) return;
    flags[32 * i + 16 * own] = 1;
    __threadfence();
    seen[2 * i + own] = 1 + flags[32 * i + 16 * (1 - own)];
  }
}

void fences() {
  std::vector<int> seen(2 * 100000);
  int *on_device = upload(seen);
  race<<<2, 1>>>(zeros<int>(32 * 100000), on_device, zeros<int>(64), 100000);
  LAUNCHED;
  OK(hipMemcpy(seen.data(), on_device, 4 * seen.size(), hipMemcpyDeviceToHost));
  for (size_t i = 0; i < seen.size(); i += 2) TRUE(seen[i] != 1 || seen[i + 1] != 1);
}

void everything() {
  dynamic_shared(), votes_and_atomics();
  if (has_double_maths()) intrinsics();
  if (!is_like_panfrost()) rounding();
}

int main(int, char **arguments) {
  CASE(everything);
  CASE(fences);
  return 2;
}
