// An OpenCL host that cannot load a binary. It builds a file of SPIR-V, and counts its kernels.
// With -DSAVES it also asks for the binary, as an offline compiler would.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "check.h"

int main(int count, char **arguments) {
  TRUE(count == 2);
  cl_platform_id platform;
  cl_device_id device;
  size_t size, kernels;
  const void *module = read_guarded(arguments[1], &size);
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_program program = clCreateProgramWithIL(clCreateContext(NULL, 1, &device, NULL, NULL, NULL), module, size, NULL);
  OK(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
  OK(clGetProgramInfo(program, CL_PROGRAM_NUM_KERNELS, sizeof kernels, &kernels, NULL));
  printf("%zu kernels\n", kernels);
#ifdef SAVES
  OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
  printf("%zu bytes\n", size);
#endif
}
