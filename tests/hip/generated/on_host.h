// Runs a generated program on the host, as the oracle. Each thread is a fibre that runs until it must wait.
// A warp function waits for the lanes in its mask that have not returned, as CUDA defines it.
#include <ucontext.h>

#include <cstdlib>

#define __global__
#define __device__
#define __shared__ static
#define NOINLINE

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim;

enum State { RUNNING, AT_BARRIER, IN_WARP, RETURNED };
static struct Fibre {
  ucontext_t context;
  State state;
  unsigned mask, arrived;
  u64 sent, received[32];
  char stack[1 << 16];
} fibres[THREADS], *current;
static ucontext_t scheduler;

static void wait_as(State state) {
  current->state = state;
  swapcontext(&current->context, &scheduler);
}
static void exchange(unsigned mask, u64 value) { current->mask = mask, current->sent = value, wait_as(IN_WARP); }

inline void __syncthreads() { wait_as(AT_BARRIER); }
inline void __syncwarp(unsigned mask) { exchange(mask, 0); }
template <class T> T __shfl_sync(unsigned mask, T value, int lane) { return exchange(mask, value), current->received[lane]; }
inline unsigned __ballot_sync(unsigned mask, bool vote) {
  exchange(mask, vote);
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; lane++) lanes |= unsigned(current->arrived >> lane & 1 && current->received[lane]) << lane;
  return lanes;
}
inline int __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }
inline int __syncthreads_count(bool vote) {
  static int count;
  __syncthreads(), count = 0, __syncthreads(), count += vote, __syncthreads();
  return count;
}

template <class T> void add_narrow(T *cell, T value) { *cell += value; }
inline void atomicAdd(unsigned *cell, unsigned value) { *cell += value; }
inline void atomicMax(unsigned *cell, unsigned value) { *cell = *cell < value ? value : *cell; }
inline void atomicXor(unsigned *cell, unsigned value) { *cell ^= value; }

// Lets the thread's warp function finish, if all the lanes that it waits for have come.
static bool finish_exchange(unsigned thread, unsigned count) {
  Fibre *warp = fibres + thread / 32 * 32;
  unsigned mask = fibres[thread].mask, arrived = 0;
  for (unsigned lane = 0; lane < 32 && warp + lane < fibres + count; lane++) {
    if (!(mask >> lane & 1) || warp[lane].state == RETURNED) continue;
    if (warp[lane].state != IN_WARP || warp[lane].mask != mask) return false;
    arrived |= 1u << lane;
  }
  for (unsigned lane = 0; lane < 32; lane++) {
    if (!(arrived >> lane & 1)) continue;
    for (unsigned other = 0; other < 32; other++) warp[lane].received[other] = arrived >> other & 1 ? warp[other].sent : 0;
    warp[lane].arrived = arrived, warp[lane].state = RUNNING;
  }
  return true;
}

template <class Kernel> int run(Kernel kernel, unsigned width, unsigned height, std::vector<u64> &words, u64 input) {
  static struct { Kernel kernel; u64 *words, input; } launch;
  launch = {kernel, words.data(), input}, blockDim = {width, height};
  unsigned count = width * height;
  for (blockIdx.x = 0; blockIdx.x < BLOCKS; blockIdx.x++) {
    for (Fibre *fibre = fibres; fibre < fibres + count; fibre++) {
      getcontext(&fibre->context);
      fibre->context.uc_stack = {fibre->stack, 0, sizeof fibre->stack}, fibre->state = RUNNING;
      makecontext(&fibre->context, [] { launch.kernel(launch.words, launch.input), wait_as(RETURNED); }, 0);
    }
    for (unsigned returned = 0; returned < count;) {
      unsigned at_barrier = 0, moved = 0;
      returned = 0;
      for (unsigned thread = 0; thread < count; thread++) {
        current = fibres + thread, threadIdx = {thread % width, thread / width};
        if (current->state == IN_WARP) finish_exchange(thread, count);
        if (current->state == RUNNING) moved++, swapcontext(&scheduler, &current->context);
        at_barrier += current->state == AT_BARRIER, returned += current->state == RETURNED;
      }
      if (at_barrier + returned < count && !moved) abort();
      for (unsigned thread = 0; thread < count && at_barrier + returned == count; thread++)
        if (fibres[thread].state == AT_BARRIER) fibres[thread].state = RUNNING;
    }
  }
  return 0;
}
