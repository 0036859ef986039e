// Host calls beyond a textbook's. This is compiled with -fgpu-default-stream=per-thread.
#include <hip/hiprtc.h>

#include <atomic>
#include <string>
#include <thread>

#include "common.h"

__global__ void add(int *cell, int step) { *cell += step; }

__global__ void tiled(int *cell) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = *cell, __syncthreads();
  *cell = tile[*cell];
}

int attribute(hipDeviceAttribute_t which) {
  int value;
  OK(hipDeviceGetAttribute(&value, which, 0));
  return value;
}

void properties() {
  hipDeviceProp_t p;
  OK(hipGetDeviceProperties(&p, 0));
  EQUAL(attribute(hipDeviceAttributeMultiprocessorCount), p.multiProcessorCount);
  EQUAL(attribute(hipDeviceAttributeMaxSharedMemoryPerBlock), p.sharedMemPerMultiprocessor);
  TRUE(p.maxThreadsPerMultiProcessor >= 256 && p.canMapHostMemory && !p.cooperativeLaunch && p.gcnArchName[0]);
  int blocks, grid, block;
  FAILS(hipDeviceGetAttribute(&blocks, hipDeviceAttribute_t(5000), 0), hipErrorInvalidValue);

#pragma push_macro("hipGetDeviceProperties")
#undef hipGetDeviceProperties
  // What a program that was built with the short struct calls.
  memset(&p, 0x55, sizeof p);
  OK(hipGetDeviceProperties(&p, 0));
  TRUE(offsetof(hipDeviceProp_t, memPitch) == 464 && p.warpSize == 32 && char(p.memPitch) == 0x55);
#pragma pop_macro("hipGetDeviceProperties")

  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 64, 0));
  EQUAL(blocks, p.maxThreadsPerBlock / 64);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, 64, p.sharedMemPerBlock / 2));
  EQUAL(blocks, 1);
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, tiled, 0, 200));
  TRUE(block == 128 && grid >= p.multiProcessorCount);
  OK(hipFuncSetAttribute(tiled, hipFuncAttributeMaxDynamicSharedMemorySize, 100));
  FAILS(hipFuncSetAttribute(tiled, hipFuncAttributeMaxDynamicSharedMemorySize, INT_MAX), hipErrorInvalidValue);
}

void rows() {
  char *cells, text[] = "abc.def.", back[7] = "";
  size_t pitch;
  OK(hipMallocPitch(&cells, &pitch, 3, 2));
  OK(hipMemset(cells, '-', 2 * pitch));
  OK(hipMemcpy2D(cells, pitch, text, 4, 3, 2, hipMemcpyHostToDevice));
  OK(hipMemset2D(cells + 1, pitch, 'x', 1, 2));
  OK(hipMemcpy2D(back, 3, cells, pitch, 3, 2, hipMemcpyDeviceToHost));
  TRUE(std::string(back) == "axcdxf" && fetch(cells + 3) == '-');
  FAILS(hipMemset2D(cells, pitch, 0, 1, 3), hipErrorInvalidValue);
  EQUAL(fetch(cells), 'a');
  FAILS(hipMemcpy2D(back, 2, cells, pitch, 3, 2, hipMemcpyDeviceToHost), hipErrorInvalidPitchValue);
  int *words = zeros<int>(4);
  OK(hipMemsetD32(words, 0x01020304, 3));
  TRUE(fetch(words + 2) == 0x01020304 && fetch(words + 3) == 0);
}

hipMemoryType type_of(const void *pointer) {
  hipPointerAttribute_t found;
  OK(hipPointerGetAttributes(&found, pointer));
  return found.type;
}

void pointers() {
  int *cells = zeros<int>(4), *pinned, *seen, own[4] = {1};
  void *start;
  size_t size;
  OK(hipMallocHost(&pinned, 4)), OK(hipMemGetAddressRange(&start, &size, cells + 3));
  TRUE(start == cells && size == 16 && type_of(cells + 1) == hipMemoryTypeDevice && type_of(pinned) == hipMemoryTypeHost);
  EQUAL(type_of(own), hipMemoryTypeUnregistered);
  OK(hipHostRegister(own, sizeof own, 0));
  EQUAL(type_of(own + 3), hipMemoryTypeHost);
  FAILS(hipHostRegister(own + 3, 4, 0), hipErrorHostMemoryAlreadyRegistered);
  FAILS(hipHostGetDevicePointer(&seen, own, 0), has_system_svm() ? hipSuccess : hipErrorNotSupported);
  if (seen) add<<<1, 1>>>(seen, 2);
  OK(hipHostUnregister(own)), OK(hipFreeHost(pinned));
  EQUAL(own[0], seen ? 3 : 1);
  FAILS(hipHostUnregister(own), hipErrorHostMemoryNotRegistered);
}

void wait_for_flag(void *flag) {
  while (!*(std::atomic<bool> *)flag) std::this_thread::yield();
}

// While this thread's stream is held up by a host function, another thread's goes on.
void own_streams_and_host_functions() {
  int *cell = zeros<int>(), *other = zeros<int>();
  std::atomic<bool> go{false};
  add<<<1, 1>>>(cell, 1);
  OK(hipLaunchHostFunc(0, wait_for_flag, &go));
  add<<<1, 1>>>(cell, 10);
  std::thread([&] { add<<<1, 1>>>(other, 5), EQUAL(fetch(other), 5), add<<<1, 1>>>(other, 1); }).join();
  EQUAL(hipStreamQuery(hipStreamPerThread), hipErrorNotReady);
  EQUAL(hipStreamQuery(hipStreamLegacy), hipErrorNotReady);
  static int calls;
  OK(hipStreamAddCallback(0, [](hipStream_t, hipError_t status, void *) { calls += status == hipSuccess; }, nullptr, 0));
  EQUAL(calls, 0);
  go = true;
  OK(hipStreamSynchronize(hipStreamLegacy));
  TRUE(calls == 1 && fetch(cell) == 11 && fetch(other) == 6);
}

// Without SVM the two cells share a buffer. A copy that could overtake would do so about once in 500 times.
void copies_keep_their_order() {
  int *cell = zeros<int>(), *other = zeros<int>(), *pinned;
  OK(hipHostMalloc(&pinned, 4));
  std::atomic<bool> done{false};
  std::thread neighbour([&] {
    while (!done) add<<<1, 1>>>(other, 1), OK(hipStreamSynchronize(0));
  });
  for (int sum = 0; sum < 2000;) {
    add<<<1, 1>>>(cell, 1), sum++;
    EQUAL(fetch(cell), sum);
    add<<<1, 1>>>(cell, 1), sum++;
    OK(hipMemcpyAsync(pinned, cell, 4, hipMemcpyDeviceToHost, 0)), OK(hipStreamSynchronize(0));
    EQUAL(*pinned, sum);
  }
  done = true;
  neighbour.join();
}

void idle_streams_cost_nothing() {
  int *cell = zeros<int>();
  auto calls_for_a_pair = [] {
    int *pointer;
    int64_t before = counted("*");
    OK(hipMalloc(&pointer, 64)), OK(hipFree(pointer));
    return counted("*") - before;
  };
  std::vector<hipStream_t> streams(50);
  for (hipStream_t &stream : streams) OK(hipStreamCreate(&stream)), add<<<1, 1, 0, stream>>>(cell, 0);
  // The first few still wait for what the streams did.
  for (int pairs = 0; calls_for_a_pair() >= 20; pairs++) TRUE(pairs < 1000);
}

void everything() { properties(), rows(), pointers(), own_streams_and_host_functions(), idle_streams_cost_nothing(); }

__device__ int bonus = 100;
__global__ void follow(uintptr_t inverse, int **stored) { *(int *)~inverse += bonus, **stored += 1; }

// Without system SVM, kernels reach pinned and managed memory however they learn of it.
void unified_memory() {
  int *pinned, *managed, *cells = zeros<int>(4);
  TRUE(!has_system_svm() && attribute(hipDeviceAttributeManagedMemory));
  OK(hipHostMalloc(&pinned, 4)), OK(hipMallocManaged(&managed, 4));
  *pinned = 1, *managed = 2;
  follow<<<1, 1>>>(~uintptr_t(pinned), upload<int *>({managed}));
  OK(hipMemsetAsync(cells + 1, 1, 4)), OK(hipDeviceSynchronize());
  TRUE(*pinned == 101 && *managed == 3 && fetch(cells + 1) == 0x01010101 && counted("clSVMAlloc") == 0);
  OK(hipFree(managed));
  FAILS(hipMalloc(&managed, size_t(1) << 50), hipErrorOutOfMemory);
  everything();
}

void peers() {
  int answer, *there, *here = upload<int>({4});
  OK(hipDeviceCanAccessPeer(&answer, 0, 1));
  EQUAL(answer, has_system_svm());
  FAILS(hipDeviceEnablePeerAccess(1, 0), answer ? hipSuccess : hipErrorInvalidDevice);
  OK(hipSetDevice(1)), there = zeros<int>(), OK(hipSetDevice(0));
  OK(hipMemcpyPeer(there, 1, here, 0, 4));
  if (answer) add<<<1, 1>>>(there, 1), FAILS(hipDeviceEnablePeerAccess(1, 0), hipErrorPeerAccessAlreadyEnabled);
  EQUAL(fetch(there), 4 + answer);
  FAILS(hipDeviceDisablePeerAccess(1), answer ? hipSuccess : hipErrorPeerAccessNotEnabled);
}

void static_destructor() {
  static struct Results {
    int *cell = zeros<int>();
    ~Results() { printf("the destructor read %d\n", fetch(cell)), OK(hipFree(cell)); }
  } results;
  add<<<1, 1>>>(results.cell, 7);
}

std::string log_of(hiprtcProgram program) {
  size_t size;
  OK(hiprtcGetProgramLogSize(program, &size));
  std::string log(size, 0);
  OK(hiprtcGetProgramLog(program, log.data()));
  return log;
}

void runtime_compiler() {
  const char *source = "#include \"parts/step.h\"\nnamespace n { __device__ int base = BASE; }\n"
                       "template <class T> __global__ void put(T *out) { *out = n::base + step; }";
  const char *header = "constexpr int step = 2;", *name = "parts/step.h", *option = "-DBASE=40", *lowered;
  hiprtcProgram program;
  OK(hiprtcCreateProgram(&program, source, "mine.cu", 1, &header, &name));
  OK(hiprtcAddNameExpression(program, "put<int>")), OK(hiprtcAddNameExpression(program, "&n::base"));
  EQUAL(hiprtcCompileProgram(program, 0, nullptr), HIPRTC_ERROR_COMPILATION);
  puts(log_of(program).c_str());
  EQUAL(hiprtcGetLoweredName(program, "put<int>", &lowered), HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION);
  OK(hiprtcCompileProgram(program, 1, &option));
  size_t size;
  OK(hiprtcGetCodeSize(program, &size));
  std::string code(size, 0);
  OK(hiprtcGetCode(program, code.data()));

  hipModule_t module;
  hipFunction_t function;
  void *base, *out = zeros<int>(), *parameters[] = {&out};
  OK(hipModuleLoadData(&module, code.data()));
  OK(hiprtcGetLoweredName(program, "put<int>", &lowered)), OK(hipModuleGetFunction(&function, module, lowered));
  OK(hiprtcGetLoweredName(program, "&n::base", &lowered)), OK(hipModuleGetGlobal(&base, nullptr, module, lowered));
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, parameters, nullptr));
  TRUE(fetch((int *)out) == 42 && fetch((int *)base) == 40);
  EQUAL(hiprtcGetLoweredName(program, "put<char>", &lowered), HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID);
  OK(hiprtcDestroyProgram(&program));
  EQUAL(hiprtcGetCodeSize(program, &size), HIPRTC_ERROR_INVALID_PROGRAM);
  name = "../outside.h";
  EQUAL(hiprtcCreateProgram(&program, source, nullptr, 1, &header, &name), HIPRTC_ERROR_INVALID_INPUT);
}

void no_compiler() {
  hiprtcProgram program;
  OK(hiprtcCreateProgram(&program, "", nullptr, 0, nullptr, nullptr));
  EQUAL(hiprtcCompileProgram(program, 0, nullptr), HIPRTC_ERROR_COMPILATION);
  puts(log_of(program).c_str());
}

int main(int, char **arguments) {
  // A hang is a failure.
  alarm(120);
  CASE(everything);
  CASE(unified_memory);
  CASE(copies_keep_their_order);
  CASE(peers);
  CASE(static_destructor);
  CASE(runtime_compiler);
  CASE(no_compiler);
  return 2;
}
