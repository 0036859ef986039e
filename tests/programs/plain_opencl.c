// An OpenCL host that knows nothing of spvload. It prints all that it can learn about its programs,
// so that runs with and without the layer can be compared.
//
// Usage: plain_opencl CASE FILE...   A file is OpenCL C or SPIR-V. OPTIONS has the build options.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>

#include "check.h"

static cl_platform_id platform;
static cl_device_id devices[2];
static cl_uint device_count;
static cl_context context;
static char **files;
static const char *options;

// Prints an answer's status, size and hash, and the answer itself if it is a short text.
#define SHOW(call, ...) do { \
    size_t size = 0; \
    cl_int status = call(__VA_ARGS__, 0, NULL, &size); \
    unsigned char *bytes = calloc(size + 1, 1); \
    if (!status && size) status = call(__VA_ARGS__, size, bytes, NULL); \
    show(#__VA_ARGS__, status, bytes, status ? 0 : size); \
  } while (0)

static void show(const char *what, cl_int status, unsigned char *bytes, size_t size) {
  unsigned hash = 0;
  for (size_t at = 0; at < size; at++) hash = hash * 31 + bytes[at];
  int is_text = size > 1 && size < 200 && strlen((char *)bytes) == size - 1;
  printf("%s: %d, %zu bytes, %u %s\n", what, status, size, hash, is_text ? (char *)bytes : "");
  free(bytes);
}

static cl_program create(const char *path) {
  size_t size;
  const char *bytes = read_guarded(path, &size);
  __typeof__(clCreateProgramWithIL) *from_il = clCreateProgramWithIL;
  if (getenv("KHR")) from_il = clGetExtensionFunctionAddressForPlatform(platform, "clCreateProgramWithILKHR");
  cl_int status;
  cl_program program = strstr(path, ".spv") ? from_il(context, bytes, size, &status)
                                            : clCreateProgramWithSource(context, 1, &bytes, &size, &status);
  if (status) printf("not created: %d\n", status), exit(0);
  return program;
}

static void describe_program(cl_program program) {
  SHOW(clGetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT);
  SHOW(clGetProgramInfo, program, CL_PROGRAM_NUM_DEVICES);
  SHOW(clGetProgramInfo, program, CL_PROGRAM_SOURCE);
  SHOW(clGetProgramInfo, program, CL_PROGRAM_IL);
  SHOW(clGetProgramInfo, program, CL_PROGRAM_NUM_KERNELS);
  SHOW(clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
  // Each function refuses the other's names.
  SHOW(clGetProgramInfo, program, CL_PROGRAM_BUILD_OPTIONS);
  SHOW(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_KERNEL_NAMES);
  for (cl_uint at = 0; at < device_count; at++) {
    SHOW(clGetProgramBuildInfo, program, devices[at], CL_PROGRAM_BUILD_STATUS);
    SHOW(clGetProgramBuildInfo, program, devices[at], CL_PROGRAM_BUILD_OPTIONS);
    SHOW(clGetProgramBuildInfo, program, devices[at], CL_PROGRAM_BINARY_TYPE);
  }
}

static void describe_kernel(cl_kernel kernel, cl_program program) {
  cl_program owner;
  cl_uint count;
  OK(clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof owner, &owner, NULL));
  TRUE(owner == program);
  SHOW(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME);
  SHOW(clGetKernelInfo, kernel, CL_KERNEL_REFERENCE_COUNT);
  SHOW(clGetKernelInfo, kernel, CL_KERNEL_ATTRIBUTES);
  SHOW(clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  SHOW(clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_LOCAL_MEM_SIZE);
  SHOW(clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_WORK_GROUP_SIZE);
  SHOW(clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_PRIVATE_MEM_SIZE);
  SHOW(clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE);
  OK(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL));
  for (cl_uint index = 0; index <= count; index++)
    for (cl_uint name = CL_KERNEL_ARG_ADDRESS_QUALIFIER; name <= CL_KERNEL_ARG_NAME; name++)
      SHOW(clGetKernelArgInfo, kernel, index, name);
}

// Launches the kernel that KERNEL names, which takes one buffer, and gives what it wrote there.
static int result_on(cl_kernel kernel, cl_device_id device) {
  int value = 0;
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_mem out = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
  OK(clSetKernelArg(kernel, 0, sizeof out, &out));
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1}, (size_t[]){1}, 0, NULL, NULL));
  OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  OK(clReleaseMemObject(out) || clReleaseCommandQueue(queue));
  return value;
}

static int result(cl_program program, cl_device_id device) {
  cl_int status;
  cl_kernel kernel = clCreateKernel(program, getenv("KERNEL"), &status);
  if (status) return status;
  int value = result_on(kernel, device);
  OK(clReleaseKernel(kernel));
  return value;
}

static void print_log(cl_program program) {
  static char log[1 << 20];
  OK(clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
  if (getenv("LOG")) printf("log: %s\n", log);
}

static void check_binary(cl_program program) {
  size_t sizes[2];
  OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL));
  unsigned char *binaries[2] = {malloc(sizes[0]), NULL};
  OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL));
  cl_program again = clCreateProgramWithBinary(context, 1, devices, sizes, (const unsigned char **)binaries, NULL, NULL);
  OK(clBuildProgram(again, 1, devices, NULL, NULL, NULL));
  printf("from its binary: %d\n", result(again, devices[0]));
}

static void examine(cl_program program, cl_int status) {
  printf("status %d\n", status);
  if (!program) return;
  print_log(program);
  cl_kernel kernels[200];
  cl_uint count = 0;
  cl_build_status state;
  OK(clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_STATUS, sizeof state, &state, NULL));
  printf("state %d, kernels %d\n", state, clCreateKernelsInProgram(program, 200, kernels, &count));
  if (status) return (void)printf("result %d\n", result(program, devices[0]));
  describe_program(program);
  for (cl_uint at = 0; at < count; at++) describe_kernel(kernels[at], program), OK(clReleaseKernel(kernels[at]));

  OK(clRetainProgram(program));
  SHOW(clGetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT);
  printf("unknown kernel %d\n", (clCreateKernel(program, "unknown", &status), status));
  printf("result %d\n", result(program, devices[0]));
  check_binary(program);

  // A kernel outlives the host's last reference to its program.
  cl_kernel first = clCreateKernel(program, getenv("KERNEL"), NULL), copy = clCloneKernel(first, NULL);
  OK(clReleaseProgram(program) || clReleaseProgram(program) || clReleaseKernel(first));
  describe_kernel(copy, program);
  printf("from a copy: %d\n", result_on(copy, devices[0]));
  OK(clReleaseKernel(copy));
}

static void build(void) {
  cl_program program = create(files[0]);
  describe_program(program);
  examine(program, clBuildProgram(program, 1, devices, options, NULL, NULL));
}

static void twice(void) { build(), build(); }

// HEADER is the text of a header that only clCompileProgram knows.
static void linked(void) {
  cl_program objects[4], header = NULL;
  const char *text = getenv("HEADER"), *name = "given.h";
  if (text) header = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
  cl_uint count = 0;
  for (; files[count]; count++) {
    objects[count] = create(files[count]);
    OK(clCompileProgram(objects[count], 1, devices, options, !!text, text ? &header : NULL, text ? &name : NULL, NULL, NULL));
    SHOW(clGetProgramBuildInfo, objects[count], devices[0], CL_PROGRAM_BUILD_STATUS);
    SHOW(clGetProgramBuildInfo, objects[count], devices[0], CL_PROGRAM_BINARY_TYPE);
  }
  cl_int status;
  cl_program program = clLinkProgram(context, 0, NULL, NULL, count, objects, NULL, NULL, &status);
  while (count) OK(clReleaseProgram(objects[--count]));
  examine(program, status);
}

static void linked_twice(void) { linked(), linked(); }

static void rebuild(void) {
  cl_program program = create(files[0]);
  printf("bad options %d\n", clBuildProgram(create(files[0]), 1, devices, "-cl-std=CL9.9 -no-such-option", NULL, NULL));
  for (int round = 0; round < 3; round++) {
    OK(clBuildProgram(program, 1, devices, round % 2 ? "-DVALUE=2" : "-DVALUE=1", NULL, NULL));
    SHOW(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_OPTIONS);
    cl_kernel attached = clCreateKernel(program, getenv("KERNEL"), NULL);
    printf("with a kernel attached %d\n", clBuildProgram(program, 1, devices, NULL, NULL, NULL));
    OK(clReleaseKernel(attached));
  }
  printf("result %d\n", result(program, devices[0]));
}

static void specialised(void) {
  for (int value = 0; value < 3; value++) {
    cl_program program = create(files[0]);
    if (value) OK(clSetProgramSpecializationConstant(program, 7, sizeof value, &value));
    OK(clBuildProgram(program, 1, devices, options, NULL, NULL));
    printf("result %d\n", result(program, devices[0]));
  }
}

// The object must keep the constant that it was compiled with.
static void library(void) {
  cl_int status;
  cl_program object = create(files[0]);
  clSetProgramSpecializationConstant(object, 7, sizeof(int), &(int){1});
  OK(clCompileProgram(object, 1, devices, options, 0, NULL, NULL, NULL, NULL));
  clSetProgramSpecializationConstant(object, 7, sizeof(int), &(int){2});
  cl_program made = clLinkProgram(context, 0, NULL, "-create-library", 1, &object, NULL, NULL, &status);
  printf("status %d\n", status);
  if (!status) printf("result %d\n", result(clLinkProgram(context, 0, NULL, NULL, 1, &made, NULL, NULL, NULL), devices[0]));
}

static void two_programs(void) {
  cl_program programs[] = {create(files[0]), create(files[0])};
  for (int at = 0; at < 2; at++) OK(clBuildProgram(programs[at], 1, devices, options, NULL, NULL));
  for (int at = 0; at < 4; at++) printf("result %d\n", result(programs[at % 2], devices[0]));
}

static void several_devices(void) {
  EQUAL(device_count, 2);
  cl_program program = create(files[0]);
  cl_int status = clBuildProgram(program, 0, NULL, options, NULL, NULL);
  if (!status) {
    describe_program(program);
    describe_kernel(clCreateKernel(program, getenv("KERNEL"), NULL), program);
    describe_kernel(clCreateKernel(program, "tiled", NULL), program);
  }
  printf("status %d\n", status);
  for (int at = 0; at < 2; at++) printf("result %d\n", result(program, devices[at]));
}

static void split_device(void) {
  OK(clCreateSubDevices(devices[0], (cl_device_partition_property[]){CL_DEVICE_PARTITION_BY_COUNTS, 1, 1, 0, 0}, 2, devices, NULL));
  context = clCreateContext(NULL, 2, devices, NULL, NULL, NULL);
}

// Builds for one sub-device and then for the other, which gets the options in SECOND.
static void one_by_one(void) {
  split_device();
  cl_program program = create(files[0]);
  for (int at = 0; at < 2; at++) printf("status %d\n", clBuildProgram(program, 1, devices + at, at ? getenv("SECOND") : options, NULL, NULL));
  for (int at = 0; at < 2; at++) printf("result %d\n", result(program, devices[at]));
}

// The first build cannot be served, since its options are not text.
static void unserved_then_served(void) {
  printf("first %d\n", clBuildProgram(create(files[0]), 1, devices, "-DTEXT=\xFF", NULL, NULL));
  cl_program objects[] = {create(files[0]), create(files[1])};
  for (int round = 0; round < 2; round++) {
    cl_int status;
    for (int at = 0; at < 2; at++) OK(clCompileProgram(objects[at], 1, devices, at && !round ? "-cl-mad-enable" : NULL, 0, NULL, NULL, NULL, NULL));
    cl_program program = clLinkProgram(context, 0, NULL, NULL, 2, objects, NULL, NULL, &status);
    printf("link %d, result %d\n", status, result(program, devices[0]));
  }
}

// Builds twice. In between, it sets the variable in SETTING, or moves to the folder in FOLDER.
static void changing(void) {
  for (int round = 0; round < 2; round++) {
    if (round) TRUE(!(getenv("FOLDER") ? chdir(getenv("FOLDER")) : putenv(getenv("SETTING"))));
    OK(clBuildProgram(create(files[round]), 1, devices, options, NULL, NULL));
  }
}

static void sub_devices(void) {
  split_device();
  cl_program program = create(files[0]);
  OK(clBuildProgram(program, 1, devices, options, NULL, NULL));
  describe_program(program);
  describe_kernel(clCreateKernel(program, "tiled", NULL), program);
  printf("result %d\n", result(program, devices[0]));
}

// The specification forbids both, and some drivers allow them.
static void out_of_turn(void) {
  cl_int status;
  cl_program object = create(files[0]), built = create(files[0]);
  OK(clCompileProgram(object, 1, devices, options, 0, NULL, NULL, NULL, NULL));
  cl_program program = clLinkProgram(context, 0, NULL, NULL, 1, &object, NULL, NULL, &status);
  printf("a link is built: %d\n", clBuildProgram(program, 1, devices, NULL, NULL, NULL));
  printf("result %d\n", result(program, devices[0]));
  OK(clBuildProgram(built, 1, devices, options, NULL, NULL));
  clLinkProgram(context, 0, NULL, NULL, 1, &built, NULL, NULL, &status);
  printf("a build is linked: %d\n", status);
}

static void called_back(cl_program program, void *seen) { __atomic_store_n((cl_program *)seen, program, __ATOMIC_SEQ_CST); }

static void *build_with_callback(void *value) {
  cl_program program = create(files[0]), seen = NULL;
  OK(clBuildProgram(program, 1, devices, options, called_back, &seen));
  while (__atomic_load_n(&seen, __ATOMIC_SEQ_CST) != program) usleep(1000);
  *(int *)value = result(program, devices[0]);
  OK(clReleaseProgram(program));
  return NULL;
}

static void threads(void) {
  pthread_t all[4];
  int values[4];
  for (int at = 0; at < 4; at++) OK(pthread_create(all + at, NULL, build_with_callback, values + at));
  for (int at = 0; at < 4; at++) OK(pthread_join(all[at], NULL)), printf("result %d\n", values[at]);
}

static void variable_address(void) {
  cl_int (*find)(cl_device_id, cl_program, const char *, size_t *, void **) =
      clGetExtensionFunctionAddressForPlatform(platform, "clGetDeviceGlobalVariablePointerINTEL");
  cl_program program = create(files[0]);
  size_t size = 0;
  void *address;
  OK(clBuildProgram(program, 1, devices, options, NULL, NULL));
  cl_int status = find(devices[0], program, "counter", &size, &address);
  printf("status %d, size %zu\n", status, size);
}

int main(int count, char **arguments) {
  TRUE(count > 2);
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, &device_count));
  if (device_count > 2) device_count = 2;
  context = clCreateContext(NULL, device_count, devices, NULL, NULL, NULL);
  files = arguments + 2, options = getenv("OPTIONS");
  CASE(build);
  CASE(twice);
  CASE(linked);
  CASE(linked_twice);
  CASE(rebuild);
  CASE(specialised);
  CASE(library);
  CASE(two_programs);
  CASE(several_devices);
  CASE(sub_devices);
  CASE(one_by_one);
  CASE(unserved_then_served);
  CASE(changing);
  CASE(out_of_turn);
  CASE(threads);
  CASE(variable_address);
  return 2;
}
