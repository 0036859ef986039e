// Memory, streams, events, devices and launch errors.
#include <sys/wait.h>

#include <atomic>
#include <string>
#include <thread>

#include "common.h"

__global__ void add(int *cell, int step) { *cell += step; }

// Long enough that whatever did not wait for it gets there first.
__global__ void slowly_append(int *cell, int digit) {
  unsigned state = digit;
  for (int i = 0; i < 10000000; i++) state = state * state * 1664525 + 1013904223;
  *cell = *cell * 10 + digit + (state == 2);
}

__global__ void append(int *cell, int digit) { *cell = *cell * 10 + digit; }

struct Node { Node *next; int value; };

__global__ void walk(const Node *node, int *sum) {
  for (; node; node = node->next) *sum += node->value;
}

struct __attribute__((packed)) Order { char step; int *cell; };

__global__ void add_through(Order order) { *order.cell += order.step; }
__global__ void add_through_memory(const Order *order) { *order->cell += order->step; }
__global__ void add_to_inverse(uintptr_t inverse) { *(int *)~inverse += 7; }

bool has_coarse_svm() { return strstr(getenv("SPVFAULT"), "coarse"); }

void memory() {
  unsigned char *bytes = zeros<unsigned char>(300000);
  OK(hipMemset(bytes + 3, 7, 299990));
  TRUE(fetch(bytes + 2) == 0 && fetch(bytes + 3) == 7 && fetch(bytes + 299992) == 7 && fetch(bytes + 299993) == 0);
  OK(hipMemcpy(bytes + 1, bytes + 3, 8, hipMemcpyDeviceToDevice));
  EQUAL(fetch(bytes + 1), 7);
  FAILS(hipMemset(bytes + 3, 0, 299998), hipErrorInvalidValue);
  FAILS(hipMemcpy(bytes, nullptr, 1, hipMemcpyHostToDevice), hipErrorInvalidValue);
  FAILS(hipMemcpy(bytes, bytes + 9, 1, hipMemcpyKind(7)), hipErrorInvalidMemcpyDirection);
  FAILS(hipFree(bytes + 1), hipErrorInvalidValue);
  OK(hipFree(bytes));
  FAILS(hipFree(bytes), hipErrorInvalidValue);
  FAILS(hipMalloc(&bytes, size_t(1) << 60), hipErrorOutOfMemory);
  TRUE(!bytes && hipFree(nullptr) == hipSuccess && hipMalloc(&bytes, 0) == hipSuccess);

  int *cells = zeros<int>(4), *pinned, *managed;
  add<<<1, 1>>>(cells + 2, 5);
  EQUAL(fetch(cells + 2), 5);
  Node *list = nullptr;
  for (int value : {1, 20, 300}) {
    list = upload<Node>({{list, value}});
    walk<<<1, 1>>>(list, cells);
  }
  EQUAL(fetch(cells), 1 + 21 + 321);

  OK(hipHostMalloc(&pinned, 8));
  pinned[1] = 40;
  add<<<1, 1>>>(pinned + 1, 2);
  OK(hipMemcpyAsync(pinned, cells, 4, hipMemcpyDeviceToHost));
  OK(hipDeviceSynchronize());
  TRUE(pinned[0] == 343 && pinned[1] == 42);
  OK(hipHostFree(pinned));

  FAILS(hipMallocManaged(&managed, 0), hipErrorInvalidValue);
  FAILS(hipMallocManaged(&managed, 4, 7), hipErrorInvalidValue);
  OK(hipMallocManaged(&managed, 4));
  *managed = 1;
  add<<<1, 1>>>(managed, 2);
  OK(hipDeviceSynchronize());
  EQUAL(*managed, 3);
  OK(hipFree(managed));
}

// Memory that no kernel was given stays the host's, whatever other threads launch.
void staging_memory() {
  int *cell = zeros<int>(), *staging;
  OK(hipHostMalloc(&staging, 4)), OK(hipMemset(staging, 0, 4));
  std::atomic<bool> done{false};
  std::thread writer([&] { while (!done) ++*(volatile int *)staging; });
  int64_t flushes = counted("clFlush");
  for (int i = 0; i < 100; i++) add<<<1, 1>>>(cell, 1);
  done = true, writer.join();
  EQUAL(counted("clFlush") - flushes >= 100, has_coarse_svm());
  OK(hipMemcpy(staging, cell, 4, hipMemcpyDeviceToHost));
  EQUAL(*staging, 100);
  OK(hipHostFree(staging));
}

// With a GPU's memory, each way of handing a kernel pinned memory has it unmapped for the launch.
void pinned_memory() {
  int *cell = zeros<int>(), *pinned, *again;
  auto is_lent = [&](unsigned flags, auto use) {
    OK(hipHostMalloc(&pinned, 4, flags));
    *pinned = 30;
    int64_t unmaps = counted("clEnqueueSVMUnmap");
    use();
    OK(hipDeviceSynchronize());
    EQUAL(counted("clEnqueueSVMUnmap") - unmaps, has_coarse_svm());
    EQUAL(*pinned, 37);
    OK(hipHostFree(pinned));
  };
  auto by_hidden_address = [&] { add_to_inverse<<<1, 1>>>(~uintptr_t(pinned)); };
  is_lent(0, [&] { add_through<<<1, 1>>>({7, pinned}); });
  is_lent(0, [&] { add_through_memory<<<1, 1>>>(upload<Order>({{7, pinned}})); });
  is_lent(hipHostMallocMapped, by_hidden_address);
  is_lent(0, [&] { OK(hipHostGetDevicePointer((void **)&again, pinned, 0)), by_hidden_address(); });
  is_lent(hipHostMallocMapped, [&] {
    void *parameters[] = {&cell, pinned};
    OK(hipLaunchKernel(add, 1, 1, parameters));
    *pinned = fetch(cell) + 7;
  });
}

void small_calls() {
  int device = 9, value = 5, *cell = zeros<int>();
  size_t available, total;
  OK(hipInit(0)), OK(hipGetDevice(&device)), OK(hipMemGetInfo(&available, &total));
  TRUE(device == 0 && available > 0 && available < total);
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  TRUE(properties.warpSize == 32 && properties.totalConstMem >= 1024);
  OK(hipMemcpyHtoD(cell, &value, 4));
  add<<<1, 1, 0, hipStreamPerThread>>>(cell, 1);
  OK(hipMemcpyDtoH(&value, cell, 4));
  EQUAL(value, 6);
}

void allocations_take_no_descriptors() {
  OK(hipFree(zeros<int>()));
  int before = open_descriptors();
  std::vector<int *> pointers(3000);
  for (int *&pointer : pointers) OK(hipMalloc(&pointer, 100));
  // A driver's own threads may have a few files open at either moment.
  TRUE(open_descriptors() < before + 10);
  for (int *pointer : pointers) OK(hipFree(pointer));
}

void streams() {
  hipStream_t first, second, independent;
  hipEvent_t start, stop, untimed;
  OK(hipStreamCreate(&first)), OK(hipStreamCreate(&second));
  OK(hipStreamCreateWithFlags(&independent, hipStreamNonBlocking));
  OK(hipEventCreate(&start)), OK(hipEventCreate(&stop)), OK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  int *cell = zeros<int>();
  append<<<1, 1>>>(cell, 0);
  OK(hipEventRecord(start));
  slowly_append<<<1, 1, 0, first>>>(cell, 1);
  append<<<1, 1>>>(cell, 2);
  slowly_append<<<1, 1>>>(cell, 3);
  append<<<1, 1, 0, second>>>(cell, 4);
  slowly_append<<<1, 1, 0, second>>>(cell, 5);
  OK(hipEventRecord(untimed, second));
  OK(hipStreamWaitEvent(independent, untimed, 0));
  append<<<1, 1, 0, independent>>>(cell, 6);
  OK(hipEventRecord(stop, independent));
  while (hipStreamQuery(independent) == hipErrorNotReady) std::this_thread::yield();
  LAUNCHED;
  slowly_append<<<1, 1, 0, first>>>(cell, 7);
  OK(hipStreamDestroy(first));
  while (hipStreamQuery(0) == hipErrorNotReady) std::this_thread::yield();
  if (has_system_svm()) EQUAL(*cell, 1234567);
  EQUAL(fetch(cell), 1234567);

  float milliseconds;
  OK(hipEventSynchronize(stop)), OK(hipEventQuery(stop));
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  TRUE(milliseconds > 0);
  float backwards;
  OK(hipEventElapsedTime(&backwards, stop, start));
  EQUAL(backwards, -milliseconds);
  FAILS(hipEventElapsedTime(&milliseconds, start, untimed), hipErrorInvalidHandle);
  OK(hipEventDestroy(stop));
  FAILS(hipEventRecord(stop), hipErrorInvalidHandle);
  FAILS(hipStreamSynchronize(first), hipErrorInvalidHandle);
}

void threads() {
  std::vector<std::thread> all;
  for (int step = 1; step <= 8; step++)
    all.emplace_back([=] {
      hipStream_t stream;
      OK(hipStreamCreate(&stream));
      int *cell = zeros<int>();
      for (int i = 0; i < 50; i++) add<<<1, 1, 0, stream>>>(cell, step);
      LAUNCHED;
      EQUAL(fetch(cell), 50 * step);
      OK(hipStreamDestroy(stream)), OK(hipFree(cell));
    });
  for (auto &thread : all) thread.join();
}

__global__ void greedy(int *cell) {
  __shared__ int cells[1 << 24];
  cells[*cell] = 1, __syncthreads();
  *cell = cells[threadIdx.x];
}

void bad_launches() {
  int *cell = zeros<int>(), step = 1;
  void *parameters[] = {&cell, &step};
  for (const void *stranger : {(void *)threads, calloc(1, 256), unreadable_page(), (void *)nullptr})
    FAILS(hipLaunchKernel(stranger, 1, 1, parameters), hipErrorInvalidDeviceFunction);

  // In 32 bits, the last two would wrap around to one block.
  dim3 shapes[][2] = {{1, 0}, {0, 1}, {1, 1025}, {1, {32, 32, 2}}, {1, {1u << 31, 2, 1}}, {(1u << 31) + 1, 2}, {{1, (1 << 22) + 1}, {1, 1024}}};
  for (auto [grid, block] : shapes) {
    add<<<grid, block>>>(cell, 1);
    EQUAL(hipPeekAtLastError(), hipErrorInvalidConfiguration);
    EQUAL(hipGetLastError(), hipErrorInvalidConfiguration);
  }
  FAILS(hipLaunchKernel(add, 1, 1, nullptr), hipErrorInvalidValue);
  FAILS(hipLaunchKernel(greedy, 1, 1, parameters), hipErrorLaunchOutOfResources);
  FAILS(hipSetDevice(99), hipErrorInvalidDevice);
  OK(hipLaunchKernel(add, 1, 1, parameters));
  EQUAL(fetch(cell), 1);
  TRUE(strcmp(hipGetErrorName(hipError_t(303)), "hipErrorSharedObjectInitFailed") == 0);
  TRUE(strcmp(hipGetErrorString(hipSuccess), "no error") == 0);
}

void everything() { memory(), staging_memory(), pinned_memory(), small_calls(), allocations_take_no_descriptors(), streams(), threads(), bad_launches(); }

// Every call reports its failure or does its work, and the runtime is whole afterwards.
void failing_driver() {
  int *cell = zeros<int>(), calls = 0;
  add<<<1, 1>>>(cell, 0);
  for (int64_t before = -1; before != counted("injected"); calls++) {
    before = counted("injected");
    hipStream_t stream = nullptr;
    hipEvent_t event;
    int *pinned = nullptr, *copy = nullptr;
    OK(hipEventCreate(&event));
    set_faults((std::string(getenv("SPVFAULT")) + ",fail=*:" + std::to_string(calls + 1) + ":-6").c_str());
    bool failed = hipStreamCreate(&stream) || hipMalloc(&copy, 4) || hipHostMalloc(&pinned, 4) ||
                  hipMemsetAsync(copy, 0, 4, stream) || (add<<<1, 1>>>(copy, 5), hipPeekAtLastError()) ||
                  hipEventRecord(event) || hipStreamWaitEvent(stream, event) ||
                  hipMemcpyAsync(pinned, copy, 4, hipMemcpyDefault, stream) || hipStreamSynchronize(stream);
    EQUAL(hipGetLastError(), failed ? hipErrorOutOfMemory : hipSuccess);
    set_faults(getenv("SPVFAULT"));
    TRUE(failed ? before != counted("injected") : *pinned == 5);
    add<<<1, 1>>>(cell, 1);
    OK(hipHostFree(pinned)), OK(hipFree(copy)), OK(hipEventDestroy(event));
    OK(stream ? hipStreamDestroy(stream) : hipSuccess);
  }
  TRUE(calls > 10 && fetch(cell) == calls);
  set_faults((std::string(getenv("SPVFAULT")) + ",fail=clFinish:1:-5").c_str());
  FAILS(hipDeviceSynchronize(), hipErrorLaunchFailure);
}

void memory_and_faults() { memory(), failing_driver(); }

void touch_device_memory() { *(volatile int *)zeros<int>() = 1; }

void two_devices() {
  int count, *cell, step = 3;
  char name[64];
  OK(hipGetDeviceCount(&count)), OK(hipDeviceGetName(name, sizeof name, 1));
  TRUE(count == 2 && name[0]);
  hipFunction_t function;
  hipStream_t stream;
  OK(hipGetFuncBySymbol(&function, (void *)add));
  OK(hipSetDevice(1)), OK(hipStreamCreate(&stream));
  cell = zeros<int>();
  OK(hipSetDevice(0));
  void *parameters[] = {&cell, &step};
  OK(hipLaunchKernel(function, 1, 1, parameters, 0, stream));
  OK(hipStreamSynchronize(stream));
  int *copy = zeros<int>();
  OK(hipMemcpy(copy, cell, 4, hipMemcpyDeviceToDevice));
  add<<<1, 1>>>(copy, 1);
  EQUAL(fetch(copy), 4);
}

void only_one_able(int first) {
  for (int device : {first, 1 - first, first}) {
    OK(hipSetDevice(device));
    if (device == 0) {
      int *cell = zeros<int>();
      add<<<1, 1>>>(cell, 1);
      LAUNCHED;
      EQUAL(fetch(cell), 1);
    } else {
      add<<<1, 1>>>(nullptr, 1);
      EQUAL(hipGetLastError(), hipErrorNoBinaryForGpu);
    }
  }
}

void able_device_first() { only_one_able(0); }
void able_device_last() { only_one_able(1); }

void list_devices() {
  int count = 0;
  char name[256];
  printf("status %d:", hipGetDeviceCount(&count));
  for (int device = 0; device < count; device++) OK(hipDeviceGetName(name, sizeof name, device)), printf(" [%.4s]", name);
}

void no_opencl() {
  int count = 1, *cell;
  FAILS(hipGetDeviceCount(&count), hipErrorNoDevice);
  EQUAL(count, 0);
  FAILS(hipMalloc(&cell, 4), hipErrorNoDevice);
  add<<<1, 1>>>(cell, 1);
  EQUAL(hipGetLastError(), hipErrorNoDevice);
}

void fork_before_use() {
  int status;
  if (fork() == 0) bad_launches(), exit(0);
  wait(&status);
  OK(status);
}

// The child has none of the driver's threads, so our part of its exit must not wait for them.
// Intel's own exit handler would, so it is cut off.
void fork_with_work_in_flight() {
  int status;
  slowly_append<<<1, 1>>>(zeros<int>(), 1);
  if (fork() == 0) alarm(60), atexit([] { _exit(0); }), exit(0);
  wait(&status);
  OK(status);
}

struct FreesAtExit {
  int *cell;
  ~FreesAtExit() { OK(cell ? hipFree(cell) : hipSuccess); }
} frees_at_exit;

void exit_with_work_in_flight() {
  frees_at_exit.cell = zeros<int>();
  slowly_append<<<1, 1>>>(frees_at_exit.cell, 1);
  LAUNCHED;
}

int main(int, char **arguments) {
  CASE(everything);
  CASE(memory_and_faults);
  CASE(failing_driver);
  CASE(touch_device_memory);
  CASE(two_devices);
  CASE(able_device_first);
  CASE(able_device_last);
  CASE(list_devices);
  CASE(no_opencl);
  CASE(fork_before_use);
  CASE(fork_with_work_in_flight);
  CASE(exit_with_work_in_flight);
  return 2;
}
