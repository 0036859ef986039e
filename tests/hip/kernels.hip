// What textbook programs do in kernels.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <iostream>
#include <numeric>

#include <atomic>
#include <thread>

#include "common.h"

template <class T> __global__ void axpy(int n, T a, const T *x, T *y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += a * x[i];
}

template <class T> void axpy_of() {
  std::vector<T> host(1000);
  std::iota(host.begin(), host.end(), 0);
  T *x = upload(host), *y = upload(host);
  hipLaunchKernelGGL(HIP_KERNEL_NAME(axpy<T>), 3, 64, 0, 0, 1000, T(2), x, y);
  LAUNCHED;
  OK(hipMemcpy(host.data(), y, sizeof(T) * 1000, hipMemcpyDefault));
  for (int i = 0; i < 1000; i++) EQUAL(host[i], 3 * i);
}

template <class F> __global__ void apply(int *out, F function) { *out = function(6); }

void templates() {
  axpy_of<float>(), axpy_of<short>();
  if (!is_like_panfrost()) axpy_of<double>();
  int *out = zeros<int>(), factor = 7;
  apply<<<1, 1>>>(out, [=] __device__(int x) { return x * factor; });
  EQUAL(fetch(out), 42);
}

constexpr int TILE = 8, SIDE = 24;

__global__ void __launch_bounds__(TILE *TILE) multiply(const float *__restrict__ a, const float *b, float *c) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < SIDE; start += TILE) {
    left[y][x] = a[row * SIDE + start + x];
    right[y][x] = b[(start + y) * SIDE + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * SIDE + column] = sum;
}

void matrix() {
  std::vector<float> a(SIDE * SIDE), b(a), c(a);
  for (int i = 0; i < SIDE * SIDE; i++) a[i] = i % 7, b[i] = i % 11;
  float *product = upload(c);
  multiply<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(upload(a), upload(b), product);
  LAUNCHED;
  OK(hipMemcpy(c.data(), product, c.size() * 4, hipMemcpyDeviceToHost));
  for (int i = 0; i < SIDE * SIDE; i++) {
    float sum = 0;
    for (int k = 0; k < SIDE; k++) sum += a[i / SIDE * SIDE + k] * b[k * SIDE + i % SIDE];
    EQUAL(c[i], sum);
  }
  hipFuncAttributes attributes;
  OK(hipFuncGetAttributes(&attributes, multiply));
  TRUE(attributes.sharedSizeBytes >= 2 * TILE * TILE * 4 && attributes.maxThreadsPerBlock >= TILE * TILE);
}

struct Totals {
  int sum, lowest, highest, winners, owner;
  unsigned bits, wrapped;
  unsigned long long wide;
  float single, largest;
  double precise;
};

__global__ void reduce(Totals *totals) {
  __shared__ int block_sum;
  __shared__ float block_halves;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) block_sum = 0, block_halves = 0;
  __syncthreads();
  atomicAdd(&block_sum, i);
  atomicAdd(&block_halves, 0.5f);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&totals->sum, block_sum), atomicAdd(&totals->single, block_halves);
  atomicMin(&totals->lowest, -i), atomicMax(&totals->highest, i), atomicMax(&totals->largest, float(i));
  atomicOr(&totals->bits, 1u << i % 20), atomicInc(&totals->wrapped, 99);
  if (atomicCAS(&totals->owner, 0, i + 1) == 0) atomicAdd(&totals->winners, 1);
  __threadfence();
}

__global__ void reduce_wide(Totals *totals) { atomicAdd(&totals->wide, 1ull << 32), atomicAdd(&totals->precise, 0.25); }

void reduction() {
  Totals *totals = zeros<Totals>();
  reduce<<<64, 64>>>(totals);
  LAUNCHED;
  Totals t = fetch(totals);
  EQUAL(t.sum, 4096 * 4095 / 2), EQUAL(t.lowest, -4095), EQUAL(t.highest, 4095), EQUAL(t.winners, 1);
  EQUAL(t.bits, 0xFFFFF), EQUAL(t.wrapped, 96), EQUAL(t.single, 2048), EQUAL(t.largest, 4095);
  reduce_wide<<<64, 64>>>(totals);
  if (is_like_panfrost()) return EQUAL(hipGetLastError(), hipErrorNotSupported);
  EQUAL(fetch(totals).wide, 4096ull << 32), EQUAL(fetch(totals).precise, 1024);
}

__device__ int counter = 5, blank[1000];
__device__ int *alias = &counter;
__constant__ float weights[3] = {1, 2, 3};
static __device__ int hidden = 9;
alignas(1 << 16) __device__ int aligned = 3;

__global__ void weigh(float *out) {
  *out = ++*alias * weights[2] + blank[999] + hidden;
}

void variables() {
  float *out = zeros<float>(), heavier = 10;
  int value, thousand = 1000;
  OK(hipMemcpyFromSymbolAsync(&value, HIP_SYMBOL(counter), 4, 0, hipMemcpyDeviceToHost));
  OK(hipMemcpyFromSymbol(&thousand, blank, 4));
  EQUAL(thousand, 0), thousand = 1000;
  EQUAL(value, 5);
  weigh<<<1, 1>>>(out);
  EQUAL(fetch(out), 6 * 3 + 9);
  OK(hipMemcpyToSymbol(weights, &heavier, 4, 8));
  OK(hipMemcpyToSymbolAsync(blank, &thousand, 4, 999 * 4, hipMemcpyHostToDevice));
  OK(hipMemcpyToSymbol(&hidden, &value, 4));
  weigh<<<1, 1>>>(out);
  EQUAL(fetch(out), 7 * 10 + 1000 + 5);

  void *address;
  size_t size;
  OK(hipGetSymbolAddress(&address, counter));
  OK(hipGetSymbolSize(&size, blank));
  TRUE(fetch((int *)address) == 7 && size == sizeof blank);
  OK(hipGetSymbolAddress(&address, aligned));
  TRUE(size_t(address) % (1 << 16) == 0 && fetch((int *)address) == 3);
  OK(hipGetSymbolSize(&size, alias));
  EQUAL(size, sizeof alias);
  FAILS(hipMemcpyToSymbol(weights, &heavier, 4, 9), hipErrorInvalidValue);
  FAILS(hipGetSymbolSize(&size, value), hipErrorInvalidSymbol);

  OK(hipDeviceReset());
  weigh<<<1, 1>>>(out = zeros<float>());
  EQUAL(fetch(out), 6 * 3 + 9);
}

struct Padded { char tag; long weight; short tail; };
struct __attribute__((packed)) Packed { char tag; int value; };
struct Empty {};
struct View { const int *cells; int index; };

__global__ void by_value(float *out, bool flag, Padded a, Empty, Packed b, char c, float3 v, float4 w, View view) {
  out[0] = flag + a.tag + a.weight + a.tail;
  out[1] = b.tag + b.value + c;
  w += make_float4(v.x, v.y, v.z, 0) * 2;
  out[2] = w.x + w.y + w.z + w.w;
  out[3] = view.cells[view.index];
}

void structs() {
  float *out = zeros<float>(4);
  by_value<<<1, 1>>>(out, true, {2, 50, 300}, {}, {4, 70000}, 5, make_float3(1, 2, 3), make_float4(10, 20, 30, 40),
                     {upload<int>({7, 8, 9}) + 1, 1});
  LAUNCHED;
  EQUAL(fetch(out), 353), EQUAL(fetch(out + 1), 70009), EQUAL(fetch(out + 2), 112), EQUAL(fetch(out + 3), 9);
}

#define FORMULAS(x)                                                                                              \
  {sqrtf(x), std::sqrt(x), sinf(x), std::cos(x), tanh(x), expf(x), log(double(x)), powf(x, 1.5f), std::pow(x, 3), \
   atan2f(x, 2), fmodf(x, 0.3f), fminf(x, 1), fmaf(x, x, x), std::abs(-x), floorf(x), erff(x), min(x, 1.0f),      \
   double(max(int(x), 1u)), std::max(x, 2.0f), double(std::isnan(x)), ldexpf(x, 2)}

__global__ void evaluate(double *out, float x) {
  double results[] = FORMULAS(x);
  memcpy(out + 1, results, sizeof results);
  out[0] = __popc(__float_as_int(x)) + 100 * __ffs(__float_as_int(x)) + 10000 * __clz(int(x)) + rsqrtf(x + 2.25f);
}

void maths() {
  float x = 1.75f;
  double wanted[] = FORMULAS(x), *out = zeros<double>(32);
  evaluate<<<1, 1>>>(out, x);
  if (!has_double_maths()) return EQUAL(hipGetLastError(), hipErrorNotSupported);
  LAUNCHED;
  TRUE(std::abs(fetch(out) - (9 + 2200 + 310000.5)) < 0.1);
  for (size_t i = 0; i < std::size(wanted); i++) EQUAL(i + (std::abs(fetch(out + i + 1) - wanted[i]) < 1e-5), i + 1);
}

__global__ void speak(int limit) {
  if (threadIdx.x == 1) printf("thread %d of %zu is %s at %.1f\n", threadIdx.x, size_t(blockDim.x), limit ? "on" : "off", 0.5f);
  assert(limit < 10);
}

void printing() {
  speak<<<1, 2>>>(1);
  LAUNCHED;
  speak<<<1, 1>>>(10);
  EQUAL(hipGetLastError(), hipErrorLaunchFailure);
  OK(hipDeviceSynchronize());
}

__global__ void insist(int *cell, bool is_fine) {
  assert(is_fine);
  for (int i = 0; i < (is_fine ? 0 : 20000000); i++) *cell = 1664525u * *cell * *cell + 1013904223;
}

void an_assert_fails_its_own_launch_only() {
  int *cell = zeros<int>();
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  std::atomic<bool> done{false};
  std::thread innocent([&] { while (!done) insist<<<1, 1, 0, stream>>>(cell, true), LAUNCHED; });
  insist<<<1, 1>>>(cell, false);
  EQUAL(hipGetLastError(), hipErrorLaunchFailure);
  done = true, innocent.join();
}

void everything() { an_assert_fails_its_own_launch_only(), templates(), matrix(), reduction(), variables(), structs(), maths(), printing(); }

int main(int, char **arguments) {
  CASE(everything);
  CASE(variables);
  return 2;
}
