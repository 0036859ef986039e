#pragma once

#include <hip/hip_runtime.h>

#include <vector>

#include "../programs/check.h"

#define LAUNCHED OK(hipGetLastError())
// Also takes the error away, so that the next launch is judged alone.
#define FAILS(call, status) (EQUAL(call, status), EQUAL(hipGetLastError(), status))

template <class T> T *upload(const std::vector<T> &values) {
  T *pointer;
  OK(hipMalloc(&pointer, values.size() * sizeof(T)));
  OK(hipMemcpy(pointer, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return pointer;
}

template <class T> T *zeros(size_t count = 1) { return upload(std::vector<T>(count)); }

template <class T> T fetch(const T *pointer) {
  T value;
  OK(hipMemcpy(&value, pointer, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

inline bool has_system_svm() {
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  return properties.pageableMemoryAccess;
}
