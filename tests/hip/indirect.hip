// A call through a function pointer gives the right value or an error, and other kernels still run.
#include "common.h"

__device__ int doubled(int x) { return 2 * x; }
__device__ int squared(int x) { return x * x; }

__global__ void indirect(int *out, bool doubles) {
  int (*volatile function)(int) = doubles ? doubled : squared;
  *out = function(5);
}

__global__ void direct(int *out) { *out = squared(5); }

void calls() {
  int *out = zeros<int>();
  indirect<<<1, 1>>>(out, true);
  hipError_t status = hipGetLastError();
  TRUE(status != hipSuccess || fetch(out) == 10);
  direct<<<1, 1>>>(out);
  TRUE(status == hipErrorSharedObjectInitFailed || fetch(out) == 25);
}

int main(int, char **arguments) {
  CASE(calls);
  return 2;
}
