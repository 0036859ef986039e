// Device code for the module calls, and a plug-in that launches it. START tells copies apart.
#include "common.h"

extern "C" {
__device__ int tally = START;

__global__ void count(int *out) { *out = ++tally; }

__global__ void mixed(char c, long *out, int i, const long *in, long d) { *out = c + i + *in + d; }

int run_plugin() {
  int *out = zeros<int>();
  count<<<1, 1>>>(out);
  LAUNCHED;
  return fetch(out);
}
}
