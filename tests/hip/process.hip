// What a host does with its own process must go on working while it uses HIP.
#include "common.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <thread>

__global__ void mark(int *out) { *out = 2; }

// Runs until the host lets it go, which needs memory that both can touch meanwhile.
__global__ void linger(volatile int *go) {
  while (!*go) {}
}

void marks() {
  int *out = zeros<int>();
  mark<<<1, 1>>>(out);
  LAUNCHED;
  EQUAL(fetch(out), 2);
}

void closing_a_pipe() {
  int ends[2];
  char byte;
  OK(pipe(ends));
  marks();
  close(ends[1]);
  EQUAL(read(ends[0], &byte, 1), 0);
}

void waiting_for_children() {
  marks();
  EQUAL(wait(nullptr), -1);
}

void adopting_orphans() {
  OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  waiting_for_children();
}

void interrupting_the_group() {
  OK(setpgid(0, 0));
  signal(SIGINT, [](int) {});
  int *out = zeros<int>();
  std::thread keyboard([] { usleep(500000), kill(0, SIGINT); });
  mark<<<1, 1>>>(out);
  LAUNCHED;
  keyboard.join();
  EQUAL(fetch(out), 2);
}

void running_out_of_descriptors() {
  int *out = zeros<int>();
  rlimit few{64, 64};
  OK(setrlimit(RLIMIT_NOFILE, &few));
  std::vector<int> held;
  for (int next; (next = open("/dev/null", O_RDONLY)) >= 0;) held.push_back(next);
  mark<<<1, 1>>>(out);
  hipError_t first = hipGetLastError();
  TRUE(first == hipSuccess || first == hipErrorNotInitialized);
  for (int descriptor : held) close(descriptor);
  marks();
}

void closing_a_plugin_during_a_launch() {
  void *unused = dlopen("./plugin100.so", RTLD_NOW), *used = dlopen("./plugin200.so", RTLD_NOW);
  EQUAL(((int (*)())dlsym(used, "run_plugin"))(), 201);
  int *go;
  OK(hipHostMalloc(&go, sizeof *go));
  *go = 0;
  linger<<<1, 1>>>(go);
  LAUNCHED;
  OK(dlclose(unused)), OK(dlclose(used));
  *(volatile int *)go = 1;
  OK(hipDeviceSynchronize());
}

// A queued copy names the variable of a module that is then unloaded.
void unloading_during_a_copy() {
  hipModule_t module;
  hipStream_t stream;
  hipDeviceptr_t tally;
  const size_t bulk = 64 << 20;
  int *out = zeros<int>(), *ballast;
  OK(hipMalloc(&ballast, bulk));
  OK(hipModuleLoad(&module, "plugin.bundle"));
  OK(hipModuleGetGlobal(&tally, nullptr, module, "tally"));
  OK(hipStreamCreate(&stream));
  for (int round = 0; round < 8; round++) OK(hipMemsetAsync(ballast, round, bulk, stream));
  OK(hipMemcpyAsync(out, tally, sizeof *out, hipMemcpyDeviceToDevice, stream));
  size_t loaded, unloaded, total;
  OK(hipMemGetInfo(&loaded, &total));
  OK(hipModuleUnload(module));
  OK(hipStreamSynchronize(stream));
  EQUAL(fetch(out), 100);
  OK(hipFree(zeros<int>()));
  OK(hipMemGetInfo(&unloaded, &total));
  TRUE(unloaded > loaded);
}

int main(int, char **arguments) {
  // A hang is a failure.
  alarm(120);
  CASE(closing_a_pipe);
  CASE(waiting_for_children);
  CASE(adopting_orphans);
  CASE(interrupting_the_group);
  CASE(running_out_of_descriptors);
  CASE(closing_a_plugin_during_a_launch);
  CASE(unloading_during_a_copy);
  return 2;
}
