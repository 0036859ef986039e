// Cooperative groups within one block: the block itself, and tiles of up to a warp.
#ifndef SPVLOAD_HIP_COOPERATIVE_GROUPS_H
#define SPVLOAD_HIP_COOPERATIVE_GROUPS_H
#pragma clang system_header

#include "hip_runtime.h"

#ifdef __HIP__
#define SPVLOAD_MEMBER __device__ __forceinline__

namespace cooperative_groups {

// Any group of consecutive threads. Its sync() is only as costly as the kind that it was made from,
// wherever the optimiser can see that kind.
class thread_group {
 public:
  SPVLOAD_MEMBER unsigned size() const { return size_; }
  SPVLOAD_MEMBER unsigned num_threads() const { return size_; }
  SPVLOAD_MEMBER unsigned thread_rank() const { return rank_; }
  SPVLOAD_MEMBER bool is_valid() const { return true; }
  SPVLOAD_MEMBER void sync() const { is_tile_ ? __syncwarp() : __syncthreads(); }

 protected:
  SPVLOAD_MEMBER thread_group(bool is_tile, unsigned size, unsigned rank) : is_tile_(is_tile), size_(size), rank_(rank) {}

 private:
  bool is_tile_;
  unsigned size_, rank_;
};

class thread_block : public thread_group {
 public:
  SPVLOAD_MEMBER thread_block() : thread_group(false, size(), thread_rank()) {}
  SPVLOAD_DEVICE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  SPVLOAD_DEVICE unsigned num_threads() { return size(); }
  SPVLOAD_DEVICE unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
  SPVLOAD_DEVICE dim3 group_index() { return blockIdx; }
  SPVLOAD_DEVICE dim3 thread_index() { return threadIdx; }
  SPVLOAD_DEVICE dim3 group_dim() { return blockDim; }
  SPVLOAD_DEVICE dim3 dim_threads() { return blockDim; }
  SPVLOAD_DEVICE void sync() { __syncthreads(); }
};

SPVLOAD_DEVICE thread_block this_thread_block() { return {}; }

// A tile whose size is chosen at run time.
class tiled_group : public thread_group {
 public:
  SPVLOAD_MEMBER tiled_group(const thread_group &parent, unsigned size)
      : thread_group(true, size, parent.thread_rank() % size),
        position_(parent.thread_rank() / size),
        count_((parent.size() + size - 1) / size) {}
  SPVLOAD_MEMBER unsigned meta_group_rank() const { return position_; }
  SPVLOAD_MEMBER unsigned meta_group_size() const { return count_; }
  SPVLOAD_MEMBER void sync() const { __syncwarp(); }

 private:
  unsigned position_, count_;
};

template <unsigned Size, class Parent = void> class thread_block_tile : public tiled_group {
  static_assert(Size > 0 && Size <= warpSize && (Size & (Size - 1)) == 0, "a tile has 1, 2, 4, 8, 16 or 32 threads");

  // The tile's part of a mask that has a bit for each lane of the warp.
  SPVLOAD_DEVICE unsigned long long own(unsigned long long lanes) {
    return lanes >> (__lane_id() & ~(Size - 1)) & ((1ull << Size) - 1);
  }

 public:
  SPVLOAD_MEMBER explicit thread_block_tile(const thread_group &parent) : tiled_group(parent, Size) {}
  template <class Other> SPVLOAD_MEMBER thread_block_tile(const thread_block_tile<Size, Other> &tile) : tiled_group(tile) {}

  SPVLOAD_DEVICE constexpr unsigned size() { return Size; }
  SPVLOAD_DEVICE constexpr unsigned num_threads() { return Size; }
  template <class T> SPVLOAD_DEVICE T shfl(T value, int rank) { return __shfl(value, rank, Size); }
  template <class T> SPVLOAD_DEVICE T shfl_up(T value, unsigned distance) { return __shfl_up(value, distance, Size); }
  template <class T> SPVLOAD_DEVICE T shfl_down(T value, unsigned distance) { return __shfl_down(value, distance, Size); }
  template <class T> SPVLOAD_DEVICE T shfl_xor(T value, unsigned flipped) { return __shfl_xor(value, flipped, Size); }
  SPVLOAD_DEVICE unsigned long long ballot(int predicate) { return own(__ballot(predicate)); }
  SPVLOAD_DEVICE int any(int predicate) { return ballot(predicate) != 0; }
  SPVLOAD_DEVICE int all(int predicate) { return ballot(!predicate) == 0; }
  template <class T> SPVLOAD_DEVICE unsigned long long match_any(T value) { return own(__match_any(value)); }
  template <class T> SPVLOAD_DEVICE unsigned long long match_all(T value, int &are_same) {
    unsigned long long active = ballot(1);
    are_same = match_any(value) == active;
    return are_same ? active : 0;
  }
};

template <unsigned Size, class Parent> SPVLOAD_DEVICE thread_block_tile<Size, Parent> tiled_partition(const Parent &parent) {
  return thread_block_tile<Size, Parent>(parent);
}

// The launch fails for a size that is not 1, 2, 4, 8, 16 or 32.
SPVLOAD_DEVICE tiled_group tiled_partition(const thread_group &parent, unsigned size) {
  if (size == 0 || size > warpSize || size & (size - 1)) __builtin_trap();
  return {parent, size};
}

template <class Group> SPVLOAD_DEVICE void sync(const Group &group) { group.sync(); }
template <class Group> SPVLOAD_DEVICE unsigned thread_rank(const Group &group) { return group.thread_rank(); }
template <class Group> SPVLOAD_DEVICE unsigned group_size(const Group &group) { return group.size(); }

#define SPVLOAD_ABSENT(what) __attribute__((unavailable("spvload's HIP has no " what "; use chipStar under `spvload run`")))
class SPVLOAD_ABSENT("groups larger than a block") grid_group {};
class SPVLOAD_ABSENT("groups larger than a block") multi_grid_group {};
class SPVLOAD_ABSENT("coalesced groups") coalesced_group {};
SPVLOAD_ABSENT("groups larger than a block") __device__ thread_group this_grid();
SPVLOAD_ABSENT("groups larger than a block") __device__ thread_group this_multi_grid();
SPVLOAD_ABSENT("coalesced groups") __device__ thread_group coalesced_threads();
#undef SPVLOAD_ABSENT

}  // namespace cooperative_groups

#undef SPVLOAD_MEMBER
#endif
#endif
