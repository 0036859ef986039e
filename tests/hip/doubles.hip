// Kernels that need doubles beside one that does not, for a device that has none.
#include "common.h"

template <class T> __global__ void triple(T *cell) { *cell *= 3; }
__global__ void scale_by_literal(float *cell) { *cell = *cell * 0.1 + 0.5; }

void run(hipError_t with_literal, float wanted) {
  float *single = upload<float>({5});
  double *precise = upload<double>({2});
  triple<<<1, 1>>>(precise);
  EQUAL(hipGetLastError(), hipErrorNotSupported);
  triple<<<1, 1>>>(single);
  LAUNCHED;
  scale_by_literal<<<1, 1>>>(single);
  EQUAL(hipGetLastError(), with_literal);
  EQUAL(fetch(single), wanted), EQUAL(fetch(precise), 2);
}

void as_written() { run(hipErrorNotSupported, 15); }
void demoted() { run(hipSuccess, 2); }

int main(int, char **arguments) {
  CASE(as_written);
  CASE(demoted);
  return 2;
}
