// Threads that return, trap, abort or branch while others go on to a barrier.
#include <cassert>

#include "common.h"

__global__ void sum_first(int count, int *out) {
  __shared__ int cells[64];
  if (int(threadIdx.x) >= count) return;
  cells[threadIdx.x] = threadIdx.x + 1;
  __syncthreads();
  if (int(threadIdx.x) == count - 1)
    for (int i = 0; i < count; i++) *out += cells[i];
}

// In each round the upper half leaves.
__device__ __noinline__ bool halve(int *cells, unsigned half) {
  if (threadIdx.x >= half) return false;
  cells[threadIdx.x] += cells[threadIdx.x + half];
  __syncthreads();
  return true;
}

__global__ void sum_by_halves(int *out) {
  __shared__ int cells[64];
  cells[threadIdx.x] = threadIdx.x + 1;
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half; half /= 2)
    if (!halve(cells, half)) return;
  *out = cells[0];
}

void returns() {
  int *out = zeros<int>(2);
  sum_first<<<1, 64>>>(37, out);
  sum_by_halves<<<1, 64>>>(out + 1);
  LAUNCHED;
  EQUAL(fetch(out), 703), EQUAL(fetch(out + 1), 2080);
}

// One thread prepares, all wait, and then a call takes the value that the branch has tested.
__device__ __noinline__ int plus(int thread, const int *base) { return *base + thread; }
__device__ __noinline__ void wait() { __syncthreads(); }

template <bool waits_in_callee> __global__ void prepare_and_call(int *out) {
  __shared__ int base;
  int thread = threadIdx.x;
  if (thread == 0) base = 7;
  waits_in_callee ? wait() : __syncthreads();
  out[thread] = plus(thread, &base);
}

void calls() {
  for (auto kernel : {prepare_and_call<false>, prepare_and_call<true>}) {
    int *out = zeros<int>(64);
    kernel<<<1, 64>>>(out);
    LAUNCHED;
    for (int thread = 0; thread < 64; thread++) EQUAL(fetch(out + thread), 7 + thread);
  }
}

enum Way { TRAP, ABORT, ASSERT };

__device__ __noinline__ void stop_if(bool is_bad, Way way) {
  if (is_bad && way == TRAP) __builtin_trap();
  if (is_bad && way == ABORT) abort();
  assert(!is_bad);
}

__global__ void guarded(unsigned bad, Way way, int *out) {
  stop_if(threadIdx.x == bad, way);
  out[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = 2;
}

void traps() {
  for (Way way : {TRAP, ABORT, ASSERT}) {
    int *out = zeros<int>(64);
    guarded<<<1, 64>>>(5, way, out);
    EQUAL(hipGetLastError(), hipErrorLaunchFailure);
    EQUAL(fetch(out + 5), 0), EQUAL(fetch(out + 6), 2);
    guarded<<<1, 64>>>(64, way, out);
    LAUNCHED;
    EQUAL(fetch(out + 5), 2);
  }
}

void everything() { returns(), calls(), traps(); }

int main(int, char **arguments) {
  CASE(everything);
  CASE(calls);
  return 2;
}
