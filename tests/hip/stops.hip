// Threads that return, trap or abort while others go on to a barrier.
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

void everything() { returns(), traps(); }

int main(int, char **arguments) {
  CASE(everything);
  return 2;
}
