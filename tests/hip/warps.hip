// Warp functions give what a warp of 32 gives, whatever the block's shape.
#include <hip/hip_cooperative_groups.h>

#include "common.h"

struct Seen { int index, lane, from, up, down, across, sum, any, all; long long wide; unsigned long long ballot; };

__device__ __noinline__ int in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

__global__ void exchange(Seen *all) {
  int own = in_block(), block = blockIdx.y * gridDim.x + blockIdx.x;
  Seen &s = all[block * blockDim.x * blockDim.y * blockDim.z + own];
  s.index = threadIdx.x + 100 * threadIdx.y + 10000 * threadIdx.z, s.lane = __lane_id();
  s.from = __shfl(own, 11, 8), s.up = __shfl_up(own, 3), s.down = __shfl_down_sync(~0u, own, 5, 16);
  s.across = __shfl_xor(own, 17), s.wide = __shfl_xor(own + (1ll << 40), 1);
  s.ballot = __ballot(own % 3 == 0), s.any = __any(own == 40), s.all = __all(own != 40);
  int sum = own;
  for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor(sum, step);
  s.sum = sum;
}

// Only some of the second warp go on.
__global__ void branch(unsigned long long *out) {
  if (threadIdx.x < 36) return;
  __syncwarp();
  unsigned long long active = __activemask(), same = __match_any(threadIdx.x / 8), other = __shfl(threadIdx.x, 7);
  if (threadIdx.x == 37) out[0] = active, out[1] = same, out[2] = other;
}

__global__ void plain(int *out) { out[in_block()] = threadIdx.y; }

void shapes() {
  TRUE(device_properties().warpSize == warpSize && device_properties().arch.hasWarpShuffle);
  int *rows = zeros<int>(12);
  plain<<<1, dim3(4, 3)>>>(rows);
  EQUAL(fetch(rows + 11), 2);
  for (dim3 shape : {dim3(96), dim3(4, 24), dim3(6, 2, 8), dim3(32, 3)}) {
    Seen *all = zeros<Seen>(6 * 96);
    exchange<<<dim3(2, 3), shape>>>(all);
    LAUNCHED;
    for (unsigned i = 0; i < 6 * 96; i++) {
      Seen s = fetch(all + i);
      unsigned own = i % 96, lane = own % 32, first = own - lane;
      EQUAL(s.index, own % shape.x + 100 * (own / shape.x % shape.y) + 10000 * (own / shape.x / shape.y));
      EQUAL(s.lane, lane), EQUAL(s.from, own / 8 * 8 + 3), EQUAL(s.up, lane < 3 ? own : own - 3);
      EQUAL(s.down, own % 16 > 10 ? own : own + 5), EQUAL(s.across, own ^ 17), EQUAL(s.wide, (own ^ 1) + (1ll << 40));
      EQUAL(s.ballot, unsigned(0x9249249249ull << (3 - first % 3) % 3));
      EQUAL(s.any, first == 32), EQUAL(s.all, first != 32), EQUAL(s.sum, 32 * first + 496);
    }
  }
}

// The block's last warp is partial.
__global__ void hand_over(int *out) {
  __shared__ int cells[64];
  cells[threadIdx.x] = threadIdx.x;
  __syncwarp();
  out[threadIdx.x] = 100 * __popcll(__activemask()) + cells[threadIdx.x ^ 15];
}

#pragma clang diagnostic ignored "-Wsometimes-uninitialized"
__global__ void reserve(int *counter, int *out) {
  int first;
  if (__lane_id() == 0) first = atomicAdd(counter, 32);
  out[__shfl(first, 0) + __lane_id()] = 1;
}

void cooperation() {
  int *out = zeros<int>(64), *counter = zeros<int>();
  hand_over<<<1, 48>>>(out);
  LAUNCHED;
  for (int i = 0; i < 48; i++) EQUAL(fetch(out + i), (i < 32 ? 3200 : 1600) + (i ^ 15));
  reserve<<<1, 64>>>(counter, out);
  LAUNCHED;
  TRUE(fetch(counter) == 64 && fetch(out + 63) == 1);
}

// It calls no warp function, and has no barrier.
__global__ void in_step(int *out) {
  __shared__ volatile int cells[64];
  cells[threadIdx.x] = 1000 + threadIdx.x;
  out[threadIdx.x] = cells[threadIdx.x ^ 31];
}

void steps() {
  int *out = zeros<int>(64);
  in_step<<<1, 64>>>(out);
  for (int i = 0; i < 64; i++) EQUAL(fetch(out + i), 1000 + (i ^ 31));
}

void branches() {
  unsigned long long *out = zeros<unsigned long long>(3);
  branch<<<1, 48>>>(out);
  LAUNCHED;
  EQUAL(fetch(out), 0xFFF0), EQUAL(fetch(out + 1), 0xF0), EQUAL(fetch(out + 2), 39);
}

namespace cg = cooperative_groups;

__device__ int sum_in(cg::thread_group group, int *room, int value) {
  for (unsigned half = group.size() / 2; half; half /= 2) {
    room[group.thread_rank()] = value, group.sync();
    if (group.thread_rank() < half) value += room[group.thread_rank() + half];
    group.sync();
  }
  return value;
}

__global__ void in_groups(int *out) {
  __shared__ int room[64];
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
  int own = block.thread_rank(), whole = sum_in(block, room, own);
  int quarter = sum_in(cg::tiled_partition(block, 16), room + own / 16 * 16, own);
  int results[] = {whole, quarter, tile.shfl(own, 3), tile.shfl_down(own, 2), int(tile.ballot(own % 3 == 0)), tile.any(own == 9), int(tile.meta_group_rank())};
  for (int i = 0; i < 7; i++) out[7 * own + i] = results[i];
}

void groups() {
  int *out = zeros<int>(7 * 64);
  void *parameters[] = {&out};
  FAILS(hipLaunchCooperativeKernel(in_groups, 2, 64, parameters, 0, 0), hipErrorCooperativeLaunchTooLarge);
  OK(hipLaunchCooperativeKernel(in_groups, 1, dim3(16, 4), parameters, 0, 0));
  EQUAL(fetch(out), 2016);
  int wanted[] = {376, 19, 18, 0b100100, 0, 2}, *of_16 = out + 7 * 16;
  for (int i = 0; i < 6; i++) EQUAL(fetch(of_16 + 1 + i), wanted[i]);
  EQUAL(fetch(out + 7 * 15 + 3), 15), EQUAL(fetch(out + 7 * 15 + 5), 1);
}

void everything() { shapes(), branches(), cooperation(), groups(); }

int main(int, char **arguments) {
  CASE(everything);
  CASE(steps);
  return 2;
}
