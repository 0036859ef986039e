// A module with a managed variable. With BROKEN, it also calls a function that nothing defines.
#include "common.h"

__managed__ int shared_total = 40;
__device__ int plain = 1;

__global__ void bump() { shared_total += plain; }

#ifdef BROKEN
__device__ int undefined(int);
__global__ void doomed() { plain = undefined(plain); }

void broken() {
  const hipError_t failed = hipErrorSharedObjectInitFailed;
  for (int round = 0; round < 2; round++) {
    doomed<<<1, 1>>>();
    EQUAL(hipGetLastError(), failed);
    bump<<<1, 1>>>();
    EQUAL(hipGetLastError(), failed);
  }
  hipFuncAttributes attributes;
  hipFunction_t function;
  void *address;
  size_t size;
  int value = 0;
  FAILS(hipFuncGetAttributes(&attributes, bump), failed);
  FAILS(hipGetFuncBySymbol(&function, (void *)bump), failed);
  FAILS(hipGetSymbolAddress(&address, plain), failed);
  FAILS(hipGetSymbolSize(&size, plain), failed);
  FAILS(hipMemcpyToSymbol(plain, &value, 4), failed);
  FAILS(hipMemcpyFromSymbol(&value, shared_total, 4), failed);
  FAILS(hipGetSymbolAddress(&address, shared_total), failed);
  EQUAL(shared_total, 40);
}
#endif

void managed() {
  shared_total++;
  bump<<<1, 1>>>();
  if (!has_system_svm()) return EQUAL(hipGetLastError(), hipErrorNotSupported);
  LAUNCHED;
  OK(hipDeviceSynchronize());
  EQUAL(shared_total, 42);
  int value;
  OK(hipMemcpyFromSymbol(&value, shared_total, 4));
  EQUAL(value, 42);
}

int main(int, char **arguments) {
  CASE(managed);
#ifdef BROKEN
  CASE(broken);
#endif
  return 2;
}
