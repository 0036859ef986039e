// Launches a kernel on the program's own context, and then meets a broken module twice.
// Build: cc embed.c $(pkg-config --cflags --libs spvload) -lOpenCL
// Usage: embed basic.spv broken.spv   (both are in spirv/fixtures)
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <spvload.h>
#include <stdio.h>
#include <stdlib.h>

static void check(spvload_status status) {
  if (status == SPVLOAD_SUCCESS) return;
  fprintf(stderr, "%s\n", spvload_error_message());
  exit(1);
}

static const void *find_kernel(spvload_loader *loader, const char *path, const char *name) {
  spvload_source source = {.struct_size = sizeof source, .path = path};
  spvload_module *module;
  const void *function;
  check(spvload_module_load(loader, &source, &module));
  check(spvload_name_to_handle(loader, module, name, &function));
  return function;
}

int main(int count, char **arguments) {
  cl_platform_id platform;
  cl_device_id device;
  if (count != 3 || clGetPlatformIDs(1, &platform, NULL) ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
    fprintf(stderr, "usage: embed basic.spv broken.spv, with an OpenCL driver installed\n");
    return 2;
  }
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  uint32_t first = 100, numbers[8] = {0};
  void *out = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof numbers, 0);

  spvload_options options = {.struct_size = sizeof options, .context = context};
  spvload_loader *loader;
  check(spvload_loader_create(&options, &loader));

  void *parameters[] = {&out, &first};
  spvload_launch_config config = {
      .struct_size = sizeof config, .queue = queue, .grid = {2, 1, 1}, .block = {4, 1, 1}, .parameters = parameters};
  check(spvload_launch(loader, find_kernel(loader, arguments[1], "fill"), &config, NULL));
  clEnqueueSVMMemcpy(queue, CL_TRUE, numbers, out, sizeof numbers, 0, NULL, NULL);
  printf("fill wrote %u to %u\n", numbers[0], numbers[7]);

  const void *healthy = find_kernel(loader, arguments[2], "k_ok");
  spvload_status once = spvload_launch(loader, healthy, &config, NULL);
  spvload_status twice = spvload_launch(loader, healthy, &config, NULL);
  printf("the broken module gave %d and %d\n%s\n", once, twice, spvload_error_message());

  spvload_loader_destroy(loader);
  clSVMFree(context, out);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return numbers[7] == 107 && once == SPVLOAD_ERROR_SHARED_OBJECT_INIT_FAILED && twice == once ? 0 : 1;
}
