// An application that knows nothing of spvload. It calls 16 of CLBlast's routines in two
// precisions, each of which builds a program at its first call. With any argument, it has CLBlast
// build the programs of all its routines instead.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdio.h>

#define N 64
#define ROWS CLBlastLayoutRowMajor
#define PLAIN CLBlastTransposeNo
#define UPPER CLBlastTriangleUpper
#define VECTOR(buffer) buffer, 0, 1
#define MATRIX(buffer) buffer, 0, N
#define CALL(routine, ...) failures += CLBlast##routine(__VA_ARGS__, &queue, NULL) != CLBlastSuccess

#define CALL_ALL(P) \
  CALL(P##swap, N, VECTOR(x), VECTOR(y)); \
  CALL(P##scal, N, 2, VECTOR(x)); \
  CALL(P##copy, N, VECTOR(x), VECTOR(y)); \
  CALL(P##axpy, N, 2, VECTOR(x), VECTOR(y)); \
  CALL(P##dot, N, a, 0, VECTOR(x), VECTOR(y)); \
  CALL(P##nrm2, N, a, 0, VECTOR(x)); \
  CALL(P##asum, N, a, 0, VECTOR(x)); \
  CALL(i##P##amax, N, a, 0, VECTOR(x)); \
  CALL(P##gemv, ROWS, PLAIN, N, N, 1, MATRIX(a), VECTOR(x), 0, VECTOR(y)); \
  CALL(P##symv, ROWS, UPPER, N, 1, MATRIX(a), VECTOR(x), 0, VECTOR(y)); \
  CALL(P##ger, ROWS, N, N, 1, VECTOR(x), VECTOR(y), MATRIX(a)); \
  CALL(P##syr, ROWS, UPPER, N, 1, VECTOR(x), MATRIX(a)); \
  CALL(P##syr2, ROWS, UPPER, N, 1, VECTOR(x), VECTOR(y), MATRIX(a)); \
  CALL(P##trmv, ROWS, UPPER, PLAIN, CLBlastDiagonalNonUnit, N, MATRIX(a), VECTOR(x)); \
  CALL(P##omatcopy, ROWS, PLAIN, N, N, 1, MATRIX(a), MATRIX(x)); \
  CALL(P##gemm, ROWS, PLAIN, PLAIN, N, N, N, 1, MATRIX(a), MATRIX(x), 0, MATRIX(y))

static cl_mem zeros(cl_context context) {
  static double values[N * N];
  return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
}

int main(int count, char **arguments) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
    fputs("there is no OpenCL device\n", stderr);
    return 1;
  }
  if (count > 1) return CLBlastFillCache(device) != CLBlastSuccess;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem x = zeros(context), y = zeros(context), a = zeros(context);
  int failures = 0;
  CALL_ALL(S);
  CALL_ALL(D);
  return clFinish(queue) != CL_SUCCESS || failures > 0;
}
