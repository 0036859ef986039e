// A HIP program without a HIP compiler. It registers committed SPIR-V with the calls that clang
// would generate, so that libspvload_hip is tested where clang is not installed.
//
// Usage: hip_host CASE   The fixtures are in the current folder, each as an offload bundle.
#include <hip/hip_runtime_api.h>
#include <sys/wait.h>

#include "check.h"

void *__hipRegisterFatBinary(const void *wrapper);
void __hipUnregisterFatBinary(void *module);
void __hipRegisterFunction(void *module, const void *stub, const char *, const char *name, int, void *, void *, void *, void *, void *);
void __hipRegisterVar(void *module, void *shadow, const char *, const char *name, int, size_t, int, int);

// Also takes the error away, so that the next call is judged alone.
#define FAILS(call, status) (EQUAL(call, status), EQUAL(hipGetLastError(), status))
#define ARGUMENTS(...) ((void *[]){__VA_ARGS__})

// A program names a kernel or a device variable by a host address, which is never read.
static char fill, saxpy, group_sum, k_ok, k_bad, report, calls, accumulate, guarded, total;
static void *basic;

static void *register_image(const void *image) {
  struct wrapper *wrapper = malloc(sizeof *wrapper);
  *wrapper = (struct wrapper){WRAPPER_MAGIC, 1, image, NULL};
  return __hipRegisterFatBinary(wrapper);
}

#define KERNEL(module, name) __hipRegisterFunction(module, &name, #name, #name, -1, NULL, NULL, NULL, NULL, NULL)
#define VARIABLE(module, name, size) __hipRegisterVar(module, &name, #name, #name, 0, size, 0, 0)

static void register_everything(void) {
  basic = register_image(read_guarded("basic.bundle", NULL));
  KERNEL(basic, fill), KERNEL(basic, saxpy), KERNEL(basic, group_sum);
  void *module = register_image(read_guarded("broken.bundle", NULL));
  KERNEL(module, k_ok), KERNEL(module, k_bad);
  module = register_image(read_guarded("printing.bundle", NULL));
  KERNEL(module, report), VARIABLE(module, calls, 8);
  module = register_image(read_guarded("chip_variables.bundle", NULL));
  KERNEL(module, accumulate), KERNEL(module, guarded), VARIABLE(module, total, 4);
  // Nothing uses this module, so reading its image would be a crash.
  register_image(unreadable_page());
}

static dim3 row(unsigned length) { return (dim3){length, 1, 1}; }

static hipError_t launch(const void *kernel, unsigned threads, void **arguments, hipStream_t stream) {
  return hipLaunchKernel(kernel, row(1), row(threads), arguments, 0, stream);
}

static void *zeros(size_t size) {
  void *pointer;
  OK(hipMalloc(&pointer, size)), OK(hipMemset(pointer, 0, size));
  return pointer;
}

static unsigned fetch(const unsigned *pointer) {
  unsigned value;
  OK(hipMemcpy(&value, pointer, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

static void kernels(void) {
  unsigned *numbers = zeros(4 * 64), *sums = zeros(4 * 2), first = 10;
  OK(hipLaunchKernel(&fill, row(4), row(16), ARGUMENTS(&numbers, &first), 0, 0));
  EQUAL(fetch(numbers + 63), 73);
  // The third argument is the dynamic shared memory, which has no slot in the list.
  OK(hipLaunchKernel(&group_sum, row(2), row(4), ARGUMENTS(&numbers, &sums), 4 * 4, 0));
  EQUAL(fetch(sums), 10 + 11 + 12 + 13), EQUAL(fetch(sums + 1), 14 + 15 + 16 + 17);

  float a = 3, values[] = {1, 2}, *x = zeros(sizeof values), *y = zeros(sizeof values);
  OK(hipMemcpy(x, values, sizeof values, hipMemcpyHostToDevice));
  OK(hipMemcpy(y, x, sizeof values, hipMemcpyDeviceToDevice));
  OK(launch(&saxpy, 2, ARGUMENTS(&a, &x, &y), 0));
  OK(hipMemcpy(values, y, sizeof values, hipMemcpyDefault));
  EQUAL(values[0], 4), EQUAL(values[1], 8);
}

static void variables(void) {
  unsigned *out = zeros(8), step = 5, value = 200;
  uint64_t count = 41;
  OK(hipMemcpyToSymbol(&calls, &count, 8, 0, hipMemcpyHostToDevice));
  OK(launch(&report, 1, ARGUMENTS(&out), 0));
  OK(hipMemcpyFromSymbol(&count, &calls, 8, 0, hipMemcpyDeviceToHost));
  EQUAL(count, 42), EQUAL(fetch(out), 7);
  FAILS(hipMemcpyToSymbol(&calls, &count, 8, 1, hipMemcpyHostToDevice), hipErrorInvalidValue);
  FAILS(hipMemcpyToSymbol(&step, &count, 4, 0, hipMemcpyHostToDevice), hipErrorInvalidSymbol);

  OK(hipMemcpyToSymbol(&total, &value, 4, 0, hipMemcpyHostToDevice));
  OK(launch(&accumulate, 1, ARGUMENTS(&out, &step), 0));
  EQUAL(fetch(out), 205);
  OK(hipDeviceReset());
  out = zeros(8);
  OK(launch(&accumulate, 1, ARGUMENTS(&out, &step), 0));
  EQUAL(fetch(out), 105);
}

static void memory(void) {
  unsigned *cells = zeros(16), *pinned, first = 30;
  OK(hipMemset(cells + 1, 1, 8));
  TRUE(fetch(cells) == 0 && fetch(cells + 2) == 0x01010101 && fetch(cells + 3) == 0);
  FAILS(hipMemset(cells + 1, 0, 13), hipErrorInvalidValue);
  FAILS(hipFree(cells + 1), hipErrorInvalidValue);
  OK(hipFree(cells));
  FAILS(hipFree(cells), hipErrorInvalidValue);
  FAILS(hipMalloc((void **)&cells, (size_t)1 << 60), hipErrorOutOfMemory);

  OK(hipHostMalloc((void **)&pinned, 8, 0));
  OK(launch(&fill, 2, ARGUMENTS(&pinned, &first), 0));
  OK(hipDeviceSynchronize());
  EQUAL(pinned[1], 31);
  OK(hipHostFree(pinned));
}

static void wait_for_flag(void *flag) {
  while (!__atomic_load_n((int *)flag, __ATOMIC_SEQ_CST)) usleep(1000);
}

// The first stream is held up by a host function, and the second waits for it through an event.
static void streams(void) {
  hipStream_t first, second;
  hipEvent_t event;
  unsigned *cell = zeros(4), early = 1, late = 2;
  int go = 0;
  OK(hipStreamCreateWithFlags(&first, hipStreamNonBlocking)), OK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
  OK(hipEventCreate(&event)), OK(hipDeviceSynchronize());
  OK(hipLaunchHostFunc(first, wait_for_flag, &go));
  OK(launch(&fill, 1, ARGUMENTS(&cell, &early), first));
  OK(hipEventRecord(event, first)), OK(hipStreamWaitEvent(second, event, 0));
  OK(launch(&fill, 1, ARGUMENTS(&cell, &late), second));
  usleep(100000);
  EQUAL(hipStreamQuery(second), hipErrorNotReady);
  __atomic_store_n(&go, 1, __ATOMIC_SEQ_CST);
  OK(hipStreamSynchronize(second)), OK(hipEventQuery(event));
  EQUAL(fetch(cell), late);
  OK(hipEventDestroy(event)), OK(hipStreamDestroy(first)), OK(hipStreamDestroy(second));
  FAILS(hipStreamSynchronize(first), hipErrorInvalidHandle);
}

static void launch_errors(void) {
  unsigned *cell = zeros(4), yes = 1, no = 0;
  FAILS(launch(&yes, 1, ARGUMENTS(&cell, &yes), 0), hipErrorInvalidDeviceFunction);
  FAILS(launch(&fill, 0, ARGUMENTS(&cell, &yes), 0), hipErrorInvalidConfiguration);
  FAILS(launch(&fill, 1, NULL, 0), hipErrorInvalidValue);
  // This kernel aborts if its second argument is set.
  FAILS(launch(&guarded, 1, ARGUMENTS(&cell, &yes), 0), hipErrorLaunchFailure);
  OK(launch(&guarded, 1, ARGUMENTS(&cell, &no), 0));
  EQUAL(fetch(cell), 7);
}

static unsigned count_in(hipModule_t module) {
  hipFunction_t count;
  unsigned *out = zeros(4);
  OK(hipModuleGetFunction(&count, module, "count"));
  OK(hipModuleLaunchKernel(count, 1, 1, 1, 1, 1, 1, 0, 0, ARGUMENTS(&out), NULL));
  return fetch(out);
}

static void modules(void) {
  hipModule_t first, second;
  hipFunction_t function;
  hipDeviceptr_t counter;
  size_t size;
  OK(hipModuleLoad(&first, "state.bundle")), OK(hipModuleLoadData(&second, read_guarded("state.bundle", NULL)));
  TRUE(count_in(first) == 101 && count_in(first) == 102 && count_in(second) == 101);
  OK(hipModuleGetGlobal(&counter, &size, first, "counter"));
  TRUE(size == 4 && fetch(counter) == 102);
  FAILS(hipModuleGetFunction(&function, first, "absent"), hipErrorNotFound);
  OK(hipModuleUnload(first));
  FAILS(hipModuleUnload(first), hipErrorInvalidHandle);
  FAILS(hipModuleLoad(&first, "absent.spv"), hipErrorFileNotFound);
  FAILS(hipModuleLoadData(&first, "this text is no device code at all"), hipErrorInvalidImage);
  EQUAL(count_in(second), 102);

  __hipUnregisterFatBinary(basic);
  FAILS(launch(&fill, 1, ARGUMENTS(&counter, &size), 0), hipErrorInvalidDeviceFunction);
}

static void everything(void) { kernels(), variables(), memory(), streams(), launch_errors(), modules(); }

// k_ok is sound, but shares its module with a kernel that calls an undefined function.
static void broken(void) {
  float *out = zeros(4);
  hipFuncAttributes attributes;
  for (int round = 0; round < 2; round++) {
    FAILS(launch(&k_bad, 1, ARGUMENTS(&out), 0), hipErrorSharedObjectInitFailed);
    FAILS(launch(&k_ok, 1, ARGUMENTS(&out), 0), hipErrorSharedObjectInitFailed);
  }
  FAILS(hipFuncGetAttributes(&attributes, &k_ok), hipErrorSharedObjectInitFailed);
}

static void no_opencl(void) {
  int count = 1;
  void *pointer;
  FAILS(hipGetDeviceCount(&count), hipErrorNoDevice);
  EQUAL(count, 0);
  FAILS(hipMalloc(&pointer, 4), hipErrorNoDevice);
  FAILS(launch(&fill, 1, ARGUMENTS(&pointer, &count), 0), hipErrorNoDevice);
}

static void fork_before_use(void) {
  int status = -1;
  if (fork() == 0) kernels(), exit(0);
  wait(&status);
  OK(status);
}

int main(int count, char **arguments) {
  TRUE(count == 2);
  // A hang is a failure.
  alarm(120);
  register_everything();
  CASE(everything);
  CASE(kernels);
  CASE(broken);
  CASE(no_opencl);
  CASE(fork_before_use);
  return 2;
}
