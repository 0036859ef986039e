// An OpenCL host that opens its library by itself, as many do on Mali boards. It builds a file of
// OpenCL C, and runs THEN in a shell if that is set.
//
// Usage: opened_opencl FILE LIBRARY...   It closes each library before it opens the next.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "check.h"

#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

int main(int count, char **arguments) {
  // A dlsym that is called and not jumped to would search from the wrong library.
  TRUE(dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym"));
  for (int at = 2; at < count; at++) {
    void *library = dlopen(arguments[at], RTLD_NOW);
    TRUE(library && !dlsym(library, "clNothing") && dlerror() && CALL(clBuildProgram) && !dlerror());
    cl_platform_id platform;
    cl_device_id device;
    size_t size;
    const char *text = read_guarded(arguments[1], &size);
    OK(CALL(clGetPlatformIDs)(1, &platform, NULL));
    OK(CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = CALL(clCreateProgramWithSource)(context, 1, &text, &size, NULL);
    printf("status %d\n", CALL(clBuildProgram)(program, 1, &device, NULL, NULL, NULL));
    cl_kernel kernel = CALL(clCreateKernel)(program, "k", NULL);
    if (kernel) OK(CALL(clReleaseKernel)(kernel)), puts("it has k");
    OK(CALL(clReleaseProgram)(program)), OK(CALL(clReleaseContext)(context));
    if (at + 1 < count) OK(dlclose(library));
  }
  fflush(stdout);
  return getenv("THEN") && system(getenv("THEN"));
}
