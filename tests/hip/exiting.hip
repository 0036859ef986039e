// What the calls that wait for work report to a static destructor, after `main` has returned.
#include <thread>

#include "common.h"

__global__ void add(int *cell, int amount) { *cell += amount; }

// Its destructor runs after the library has seen the exit, because it is made before the first build.
struct Reporter {
  hipStream_t stream;
  hipEvent_t event;
  int *cell = zeros<int>();
  Reporter() { OK(hipStreamCreate(&stream)), OK(hipEventCreate(&event)), OK(hipHostRegister(this, sizeof *this, 0)); }
  void launch() { add<<<1, 1, 0, stream>>>(cell, 7), LAUNCHED, OK(hipEventRecord(event, stream)); }
  ~Reporter() {
    int value = 0;
    printf("device %d\n", hipDeviceSynchronize());
    printf("stream %d\n", hipStreamSynchronize(stream));
    printf("event %d\n", hipEventSynchronize(event));
    printf("copy %d\n", hipMemcpy(&value, cell, sizeof value, hipMemcpyDeviceToHost));
    printf("unregister %d\n", hipHostUnregister(this));
    printf("value %d\n", value);
    OK(hipEventDestroy(event)), OK(hipStreamDestroy(stream)), OK(hipFree(cell));
    printf("reset %d\n", hipDeviceReset());
  }
};

Reporter &reporter() {
  static Reporter only;
  return only;
}

void work_finishes() { reporter().launch(); }

// CL_OUT_OF_RESOURCES from clFinish is how a GPU's driver reports a kernel that faulted.
void work_fails() { reporter().launch(), set_faults("fail=clFinish:1:-5"); }

// This object is made after the last build, so its destructor can still make any call.
void work_fails_before_an_early_destructor() {
  work_fails();
  static struct Early {
    ~Early() { printf("early %d\n", hipDeviceSynchronize()); }
  } early;
}

void a_destructor_queues_work() {
  reporter().launch();
  static struct Early {
    ~Early() { OK(hipLaunchHostFunc(reporter().stream, [](void *) { usleep(300000); }, nullptr)), reporter().launch(); }
  } early;
}

void another_thread_exits_when_idle() {
  reporter().launch(), OK(hipDeviceSynchronize());
  std::thread(exit, 0).join();
}

void another_thread_exits_when_busy() {
  reporter().launch(), OK(hipDeviceSynchronize());
  OK(hipLaunchHostFunc(reporter().stream, [](void *) { pause(); }, nullptr));
  std::thread(exit, 0).join();
}

int main(int, char **arguments) {
  // A hang is a failure.
  alarm(120);
  CASE(work_finishes);
  CASE(work_fails);
  CASE(work_fails_before_an_early_destructor);
  CASE(a_destructor_queues_work);
  CASE(another_thread_exits_when_idle);
  CASE(another_thread_exits_when_busy);
  return 2;
}
