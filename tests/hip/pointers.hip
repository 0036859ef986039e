// Pointers whose kind of memory is only known at run time, and strings that are chosen then.
#include "common.h"

__device__ __attribute__((noinline)) int sum(const volatile int *from, const volatile int *to) {
  int total = 0;
#pragma nounroll
  while (from != to) total += *from++;
  return total;
}

__global__ void wander(int *out, int count) {
  __shared__ int first[8], second[8];
  __shared__ float tally;
  int own[8];
  for (int i = 0; i < 8; i++) own[i] = 100 * i + count;
  first[threadIdx.x] = threadIdx.x, second[threadIdx.x] = 10 * threadIdx.x, tally = 0;
  __syncthreads();
  atomicAdd(&tally, 1.0f), atomicAdd((float *)out + 7, 1.0f);
  __syncthreads();
  if (threadIdx.x) return;
  int *front = first, *back = second, *volatile stored = count > 2 ? own : first, swapped = 0;
  for (int i = 0; i < count; i++) {
    int *old = front;
    swapped += front[i], front = back, back = old;
  }
  out[0] = sum(first, first + count), out[1] = sum(own, own + count), out[2] = sum(out, out + 2);
  out[3] = swapped, out[4] = stored[1], out[5] = tally;
}

// The optimiser replaces the parameter with the one variable that is ever passed.
static __device__ __attribute__((noinline)) int at(const int *cells, int index) { return cells[index]; }

__global__ void mirror(int *out) {
  __shared__ int cells[4];
  cells[threadIdx.x] = 10 + threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = at(cells, 3 - threadIdx.x);
}

__device__ __attribute__((noinline)) void say(const char *what, int number) { printf("%s %d\n", what, number); }

__global__ void choose(int number) {
  say(number ? "some" : "none", number);
  say("always", 1);
  printf(number > 5 ? "large %d\n" : "small %d\n", number);
}

void everything() {
  int *out = zeros<int>(8), wanted[] = {6, 616, 622, 42, 104, 8};
  wander<<<1, 8>>>(out, 4);
  LAUNCHED;
  for (int i = 0; i < 6; i++) EQUAL(fetch(out + i), wanted[i]);
  EQUAL(fetch((float *)out + 7), 8);
  mirror<<<1, 4>>>(out);
  for (int i = 0; i < 4; i++) EQUAL(fetch(out + i), 13 - i);
}

void strings() {
  choose<<<1, 1>>>(7);
  LAUNCHED;
  OK(hipDeviceSynchronize());
}

int main(int, char **arguments) {
  CASE(everything);
  CASE(strings);
  return 2;
}
