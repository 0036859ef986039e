// HIP beside hand-written OpenCL with buffers, on one device. Each line has a measure, and the median
// seconds of HIP and of OpenCL. Usage: buffers [SIDE], where SIDE is that of the matrices.
#define CL_TARGET_OPENCL_VERSION 300
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "../tests/programs/check.h"

constexpr int TILE = 16;

__global__ void saxpy(float *y, const float *x, float a, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

__global__ void multiply(float *c, const float *a, const float *b, int side) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < side; start += TILE) {
    left[y][x] = a[row * side + start + x], right[y][x] = b[(start + y) * side + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * side + column] = sum;
}

#ifndef __HIP_DEVICE_COMPILE__
#include <CL/cl.h>

// The barriers fence global memory too, as __syncthreads does.
const char *SOURCE = R"(
kernel void saxpy(global float *y, global const float *x, float a, int count) {
  int i = get_global_id(0);
  if (i < count) y[i] += a * x[i];
}

kernel void multiply(global float *c, global const float *a, global const float *b, int side) {
  local float left[16][16], right[16][16];
  int x = get_local_id(0), y = get_local_id(1), row = get_global_id(1), column = get_global_id(0);
  float sum = 0;
  for (int start = 0; start < side; start += 16) {
    left[y][x] = a[row * side + start + x], right[y][x] = b[(start + y) * side + column];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
  c[row * side + column] = sum;
})";

cl_command_queue queue;
cl_device_type type;

// The two take turns. A batch is `repeats` calls and one wait.
template <class Hip, class OpenCl> void compare(const char *measure, int repeats, Hip hip, OpenCl opencl) {
  std::vector<double> times[2];
  for (int turn = 0; turn < 2 * 41; turn++) {
    bool is_hip = (turn + turn / 2) % 2;
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; i++) is_hip ? hip(i % 2) : opencl(i % 2);
    OK(is_hip ? hipGetLastError() | hipDeviceSynchronize() : clFinish(queue));
    times[is_hip].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats);
  }
  for (auto &samples : times) std::sort(samples.begin(), samples.end());
  printf("%s %g %g\n", measure, times[1][20], times[0][20]);
}

template <class... Arguments> void launch(cl_kernel kernel, dim3 items, dim3 group, Arguments... arguments) {
  int index = 0;
  (OK(clSetKernelArg(kernel, index++, sizeof arguments, &arguments)), ...);
  size_t global[] = {items.x, items.y}, local[] = {group.x, group.y};
  OK(clEnqueueNDRangeKernel(queue, kernel, 2, nullptr, global, local, 0, nullptr, nullptr));
  // A HIP launch starts without a later call, which on a GPU takes a flush.
  if (type != CL_DEVICE_TYPE_CPU) OK(clFlush(queue));
}

int main(int words, char **arguments) {
  const int count = 16 << 20, side = words > 1 ? atoi(arguments[1]) : 256;
  const size_t size = 4 * size_t(count);
  cl_platform_id platform;
  cl_device_id device;
  OK(clGetPlatformIDs(1, &platform, nullptr)), OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  OK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, nullptr));
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, nullptr, nullptr);
  OK(clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr));
  cl_kernel raw_saxpy = clCreateKernel(program, "saxpy", nullptr), raw_multiply = clCreateKernel(program, "multiply", nullptr);

  std::vector<float> host(count), ours(count), theirs(count);
  for (int i = 0; i < count; i++) host[i] = i % 7;
  float *arrays[3];
  cl_mem buffers[3];
  auto upload = [&](int which) { OK(hipMemcpy(arrays[which], host.data(), size, hipMemcpyHostToDevice)); };
  auto write = [&](int which) { OK(clEnqueueWriteBuffer(queue, buffers[which], CL_TRUE, 0, size, host.data(), 0, nullptr, nullptr)); };
  auto download = [&](int) { OK(hipMemcpy(ours.data(), arrays[2], size, hipMemcpyDeviceToHost)); };
  auto read = [&](int) { OK(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, size, theirs.data(), 0, nullptr, nullptr)); };
  auto check = [&] { download(0), read(0), TRUE(ours == theirs && ours != host); };
  for (int i = 0; i < 3; i++) {
    OK(hipMalloc(arrays + i, size)), buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, size, nullptr, nullptr);
    upload(i), write(i);
  }

  compare("upload", 1, upload, write);
  compare("download", 1, download, read);
  auto compare_saxpy = [&](const char *measure, int repeats, int items, int group) {
    compare(
        measure, repeats, [&](int turn) { saxpy<<<items / group, group>>>(arrays[2], arrays[turn], turn + 1, items); },
        [&](int turn) { launch(raw_saxpy, items, group, buffers[2], buffers[turn], turn + 1.0f, items); });
    check();
  };
  compare_saxpy("launch", 200, 64, 64);
  compare_saxpy("saxpy", side / 128, count, 256);
  compare(
      "product", 2, [&](int) { multiply<<<dim3(side / TILE, side / TILE), dim3(TILE, TILE)>>>(arrays[2], arrays[0], arrays[1], side); },
      [&](int) { launch(raw_multiply, dim3(side, side), dim3(TILE, TILE), buffers[2], buffers[0], buffers[1], side); });
  check();
}
#endif
