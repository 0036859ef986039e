// The module calls, and registration as other compilers and libraries would do it.
#include "common.h"

extern "C" {
void *__hipRegisterFatBinary(const void *wrapper);
void __hipUnregisterFatBinary(void *module);
void __hipRegisterFunction(void *module, const void *stub, const char *, const char *name, int, void *, void *, void *, void *, void *);
void __hipRegisterVar(void *module, void *shadow, const char *, const char *name, int, size_t, int, int);
}

__global__ void own(int *out) { *out = 77; }

__global__ void linger(int *out) {
  for (int i = 0; i < 30000000; i++) *out = 1664525u * *out * *out + 1013904223;
}

int run(const void *function, hipStream_t stream = 0) {
  int *out = zeros<int>();
  void *parameters[] = {&out};
  OK(hipLaunchKernel(function, 1, 1, parameters, 0, stream));
  OK(hipStreamSynchronize(stream));
  return fetch(out);
}

hipFunction_t find(hipModule_t module, const char *name) {
  hipFunction_t function;
  OK(hipModuleGetFunction(&function, module, name));
  return function;
}

void loading() {
  hipModule_t first, second, third;
  const char *image = read_guarded("plugin.bundle", nullptr);
  OK(hipModuleLoadData(&first, image));
  OK(hipModuleLoadDataEx(&second, image, 0, nullptr, nullptr));
  OK(hipModuleLoad(&third, "plugin.bundle"));
  hipFunction_t count = find(first, "count");
  TRUE(run(count) == 101 && run(count) == 102 && run(find(second, "count")) == 101);

  hipDeviceptr_t tally;
  size_t size;
  OK(hipModuleGetGlobal(&tally, &size, first, "tally"));
  TRUE(size == 4 && fetch((int *)tally) == 102);
  OK(hipModuleGetGlobal(&tally, nullptr, third, "tally"));
  EQUAL(fetch((int *)tally), 100);
  FAILS(hipModuleGetGlobal(&tally, &size, first, "absent"), hipErrorNotFound);

  struct { char c; long *out; int i; const long *in; long d; } values = {1, zeros<long>(), 20, upload<long>({300}), 4000};
  void *parameters[] = {&values.c, &values.out, &values.i, &values.in, &values.d};
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &values, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
  hipFunction_t mixed = find(third, "mixed");
  OK(hipModuleLaunchKernel(mixed, 1, 1, 1, 1, 1, 1, 0, 0, parameters, nullptr));
  EQUAL(fetch(values.out), 4321);
  size = sizeof values, values.i = 30;
  OK(hipModuleLaunchKernel(mixed, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  EQUAL(fetch(values.out), 4331);
  size--;
  FAILS(hipModuleLaunchKernel(mixed, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra), hipErrorInvalidValue);

  FAILS(hipModuleGetFunction(&mixed, first, "absent"), hipErrorNotFound);
  OK(hipModuleGetGlobal(&tally, nullptr, first, "tally"));
  int *last = zeros<int>();
  linger<<<1, 1>>>(last);
  OK(hipMemcpyAsync(last, tally, 4, hipMemcpyDeviceToDevice));
  OK(hipModuleUnload(first));
  EQUAL(fetch(last), 102);
  FAILS(hipLaunchKernel(count, 1, 1, parameters), hipErrorInvalidDeviceFunction);
  FAILS(hipModuleUnload(first), hipErrorInvalidHandle);
  FAILS(hipModuleLoad(&first, "absent.spv"), hipErrorFileNotFound);
  FAILS(hipModuleLoadData(&first, "this text is no device code at all"), hipErrorInvalidImage);
  EQUAL(run(find(second, "count")), 102);
}

void handle_on_another_device() {
  hipModule_t module;
  hipStream_t stream;
  OK(hipModuleLoad(&module, "plugin.bundle"));
  hipFunction_t count = find(module, "count");
  EQUAL(run(count), 101);
  OK(hipSetDevice(1)), OK(hipStreamCreate(&stream));
  int *out = zeros<int>();
  void *parameters[] = {&out};
  OK(hipSetDevice(0));
  OK(hipLaunchKernel(count, 1, 1, parameters, 0, stream));
  OK(hipStreamSynchronize(stream));
  EQUAL(fetch(out), 101);
}

struct Registered {
  wrapper fat_binary;
  char stub, shadow;
  void *module;

  Registered(uint32_t magic, const void *bundle) : fat_binary{magic, 1, bundle, nullptr} {
    module = __hipRegisterFatBinary(&fat_binary);
    __hipRegisterFunction(module, &stub, "count", "count", -1, nullptr, nullptr, nullptr, nullptr, nullptr);
    __hipRegisterVar(module, &shadow, "tally", "tally", 0, 4, 0, 0);
  }

  void fails_with(hipError_t status) {
    hipFuncAttributes attributes;
    hipFunction_t function;
    size_t size;
    FAILS(hipLaunchKernel(&stub, 1, 1, nullptr), status);
    FAILS(hipFuncGetAttributes(&attributes, &stub), status);
    FAILS(hipGetFuncBySymbol(&function, &stub), status);
    FAILS(hipGetSymbolSize(&size, shadow), status);
    FAILS(hipMemcpyFromSymbol(&size, shadow, 4), status);
  }
};

void foreign_code() {
  Registered kpack(KPACK_MAGIC, unreadable_page()), other(WRAPPER_MAGIC, read_guarded("amd.bundle", nullptr));
  EQUAL(run((void *)own), 77);
  kpack.fails_with(hipErrorNotSupported);
  other.fails_with(hipErrorNoBinaryForGpu);
  hipModule_t module;
  FAILS(hipModuleLoadData(&module, &kpack.fat_binary), hipErrorNotSupported);
  OK(hipDeviceReset());
  EQUAL(run((void *)own), 77);
}

void plugins() {
  void *first = dlopen("./plugin100.so", RTLD_NOW), *second = dlopen("./plugin200.so", RTLD_NOW);
  auto call = [](void *plugin) { return ((int (*)())dlsym(plugin, "run_plugin"))(); };
  TRUE(call(first) == 101 && call(second) == 201);
  void *stub = dlsym(first, "count");
  OK(dlclose(first));
  TRUE(!dlopen("./plugin100.so", RTLD_NOW | RTLD_NOLOAD));
  EQUAL(call(second), 202);
  FAILS(hipLaunchKernel(stub, 1, 1, nullptr), hipErrorInvalidDeviceFunction);
  // One that is closed unused must not be read later either.
  OK(dlclose(dlopen("./plugin100.so", RTLD_NOW)));
  OK(hipDeviceReset());
  EQUAL(call(dlopen("./plugin100.so", RTLD_NOW)), 101);
}

// Reading this image would crash.
void unused_code() {
  Registered unused(WRAPPER_MAGIC, unreadable_page());
  EQUAL(run((void *)own), 77);
  __hipUnregisterFatBinary(unused.module);
}

void everything() { loading(), foreign_code(), plugins(), unused_code(); }

void late_unregistering() {
  static Registered *late;
  static hipModule_t module;
  // Added before the driver starts, so it runs after the driver's own exit handlers.
  atexit([] { OK(hipModuleUnload(module)), __hipUnregisterFatBinary(late->module); });
  late = new Registered(WRAPPER_MAGIC, read_guarded("plugin.bundle", nullptr));
  OK(hipModuleLoad(&module, "plugin.bundle"));
  TRUE(run(&late->stub) == 101 && run(find(module, "count")) == 101);
}

int main(int, char **arguments) {
  CASE(everything);
  CASE(loading);
  CASE(handle_on_another_device);
  CASE(late_unregistering);
  return 2;
}
