// A textbook HIP program. Build it with spvload-hipcc.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
  const int n = 1000;
  std::vector<float> host(n, 1.0f);
  float *x, *y;
  hipMalloc(&x, n * sizeof(float));
  hipMalloc(&y, n * sizeof(float));
  hipMemcpy(x, host.data(), n * sizeof(float), hipMemcpyHostToDevice);
  hipMemcpy(y, x, n * sizeof(float), hipMemcpyDeviceToDevice);

  saxpy<<<(n + 255) / 256, 256>>>(n, 2.0f, x, y);
  hipMemcpy(host.data(), y, n * sizeof(float), hipMemcpyDeviceToHost);

  hipError_t status = hipGetLastError();
  std::printf("%s, y[999] = %g\n", hipGetErrorName(status), host[999]);
  hipFree(x);
  hipFree(y);
  return status != hipSuccess || host != std::vector<float>(n, 3.0f);
}
