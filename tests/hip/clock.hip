// A module of its own, since a device without a clock fails all of it.
#include "common.h"

__global__ void wait_a_while(long long *waited) {
  long long start = clock64();
  for (int tries = 0; tries < 1 << 24 && *waited <= 0; tries++) *waited = clock64() - start;
}

void ticks() {
  long long *waited = zeros<long long>();
  wait_a_while<<<1, 1>>>(waited);
  LAUNCHED;
  TRUE(fetch(waited) > 0);
}

int main(int, char **arguments) {
  CASE(ticks);
  return 2;
}
