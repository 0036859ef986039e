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

inline hipDeviceProp_t device_properties() {
  hipDeviceProp_t found;
  OK(hipGetDeviceProperties(&found, 0));
  return found;
}

inline bool has_system_svm() { return device_properties().pageableMemoryAccess; }
// Mali's open driver has no doubles and no 64-bit atomics. The other drivers run them, even if they do not say so.
inline bool is_like_panfrost() { return strstr(device_properties().name, "Panfrost"); }
inline bool has_double_maths() { return !is_like_panfrost() && !strstr(device_properties().name, "(llvmpipe"); }
