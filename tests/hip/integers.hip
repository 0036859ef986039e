// Plain integer code that the optimiser or the translator turns into something that drivers refuse.
#include "common.h"

// The optimiser replaces these loops with formulas in 33 and 65 bits.
template <class T> __global__ void sum_squares(T count, T *out) {
  T sum = 0;
  for (T i = 0; i < count; i++) sum += i * i;
  *out = sum;
}

__global__ void classify(const int *kinds, int *out) {
  int result = 7;
  switch (kinds[threadIdx.x]) {
    case 1: case 4: case 900: break;
    case 2: result = atomicAdd(out + 8, 3) + 20; break;
    default: result = out[9] - 1;
  }
  out[threadIdx.x] = result;
}

// The translator makes a function of the rotation, and names it after LLVM's intrinsic.
__global__ void rotate_wide(unsigned long *cells, int step) {
  unsigned _BitInt(128) wide = cells[0] | decltype(wide)(cells[1]) << 64;
  wide = wide << (step & 127) | wide >> (-step & 127);
  cells[0] = wide, cells[1] = wide >> 64;
}

struct Narrow { unsigned char bytes[4]; short shorts[2]; };

__global__ void count_narrowly(Narrow *global) {
  __shared__ Narrow local;
  if (threadIdx.x == 0) local = *global;
  __syncthreads();
  for (Narrow *cells : {global, &local}) {
    __atomic_fetch_add(&cells->bytes[1], 5, __ATOMIC_RELAXED);
    __atomic_fetch_min(&cells->shorts[1], short(-int(threadIdx.x)), __ATOMIC_RELAXED);
    unsigned char expected = 3;
    __atomic_compare_exchange_n(&cells->bytes[2], &expected, 99, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }
  __syncthreads();
  if (threadIdx.x == 0) global[1] = local;
}

void everything() {
  unsigned *narrow = zeros<unsigned>();
  unsigned long *wide = zeros<unsigned long>();
  sum_squares<<<1, 1>>>(3000u, narrow);
  sum_squares<<<1, 1>>>(3000ul, wide);
  LAUNCHED;
  EQUAL(fetch(narrow), unsigned(8995500500)), EQUAL(fetch(wide), 8995500500);

  wide = upload<unsigned long>({5, 3ul << 62});
  rotate_wide<<<1, 1>>>(wide, 2);
  EQUAL(fetch(wide), 23), EQUAL(fetch(wide + 1), 0);

  int *out = zeros<int>(10), wanted[] = {7, 7, 7, 20, -1};
  classify<<<1, 5>>>(upload<int>({1, 4, 900, 2, 3}), out);
  for (int i = 0; i < 5; i++) EQUAL(fetch(out + i), wanted[i]);

  Narrow *cells = upload<Narrow>({{{1, 2, 3, 4}, {5, 6}}, {}}), counted = {{1, 66, 99, 4}, {5, -63}};
  count_narrowly<<<1, 64>>>(cells);
  LAUNCHED;
  for (Narrow found : {fetch(cells), fetch(cells + 1)}) OK(memcmp(&found, &counted, sizeof found));
}

int main(int, char **arguments) {
  CASE(everything);
  return 2;
}
