// hipLaunchKernel beside raw OpenCL, with the driver's launch calls stubbed out by the fault layer.
// Usage: launch MODULE [ROUNDS], where the module's kernel k0 takes the same arguments as `scale`.
#define CL_TARGET_OPENCL_VERSION 300
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "../tests/programs/check.h"

__global__ void scale(float *y, const float *x, float a) { y[threadIdx.x] = a * x[threadIdx.x]; }

#ifndef __HIP_DEVICE_COMPILE__
#include <CL/cl.h>

extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

static thread_local long allocations;
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **out, size_t alignment, size_t size) { return allocations++, !(*out = __libc_memalign(alignment, size)); }
}

template <class Work> double seconds(Work work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int count, char **arguments) {
  cl_platform_id platform;
  cl_device_id device;
  OK(clGetPlatformIDs(1, &platform, nullptr)), OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  size_t size, items = 64;
  const char *image = read_guarded(arguments[1], &size);
  cl_program program = clCreateProgramWithIL(context, image, size, nullptr);
  OK(clBuildProgram(program, 0, nullptr, "-cl-std=CL3.0", nullptr, nullptr));
  cl_kernel kernel = clCreateKernel(program, "k0", nullptr);

  float *arrays[4], factors[] = {2, 3};
  for (float *&array : arrays) OK(hipMalloc(&array, 4 * items));
  void *parameters[2][3] = {{arrays, arrays + 1, factors}, {arrays + 2, arrays + 3, factors + 1}};
  auto ours = [&](int turn) { return int(hipLaunchKernel(scale, 1, items, parameters[turn])); };
  auto raw = [&](int turn) {
    return clSetKernelArgSVMPointer(kernel, 0, arrays[2 * turn]) | clSetKernelArgSVMPointer(kernel, 1, arrays[2 * turn + 1]) |
           clSetKernelArg(kernel, 2, 4, factors + turn) |
           clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &items, 0, nullptr, nullptr);
  };
  void *staging;
  OK(hipHostMalloc(&staging, 4));
  set_faults("stub");
  OK(ours(0));
  TRUE(allocations > 0);

  const int batch = 10000, rounds = count > 2 ? atoi(arguments[2]) : 301;
  std::vector<std::vector<double>> times(3, std::vector<double>(rounds));
  allocations = 0;
  for (int round = 0; round < rounds; round++) {
    times[0][round] = seconds([&] { for (int i = 0; i < batch; i++) OK(ours(0)); });
    times[1][round] = seconds([&] { for (int i = 0; i < batch; i++) OK(ours(i % 2)); });
    times[2][round] = seconds([&] { for (int i = 0; i < batch; i++) OK(raw(i % 2)); });
  }
  long made = allocations;
  for (auto &samples : times) {
    std::sort(samples.begin(), samples.end());
    printf("%g seconds a launch\n", samples[rounds / 2] / batch);
  }
  printf("%ld allocations\n", made);
}
#endif
