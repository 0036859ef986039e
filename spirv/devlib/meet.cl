// The one place where the threads of a block wait for each other, in a kernel that runs in rounds.
// src/spirv/edit/rounds.rs explains the scheme, and has the same numbers.
//
// `point` says where the calling thread has stopped. Every thread of the block calls once in each
// round. The result is what the thread does next, and the value that it receives.

enum { AT_BARRIER = 0xFFFE, ENDED = 0xFFFF };
enum { STAY, GO, LEAVE };
enum { WARP = 32, BALLOT = 32, STAMPS = 4 };

#define INLINE __attribute__((always_inline))

// A flag is raised by writing the round's number to it, so it never has to be cleared. If what the
// memory held at the start happens to be that number, the block merely makes one more round. Rounds
// take turns with two pairs of flags, so that a fast thread does not overwrite what a slow one reads.
static INLINE uint wait_for_block(volatile local uint *room, uint round, uint point) {
  volatile local uint *is_any_alive = room + round % 2 * 2, *is_any_busy = is_any_alive + 1;
  if (point != ENDED) *is_any_alive = round;
  if (point < AT_BARRIER) *is_any_busy = round;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (*is_any_alive != round) return LEAVE;
  return point == ENDED || (point == AT_BARRIER && *is_any_busy == round) ? STAY : GO;
}

// `room` has STAMPS words.
INLINE uint2 __spvload_meet_block(local uint *room, uint round, uint point) {
  return (uint2)(wait_for_block(room, round, point), 0);
}

// `room` also has a word and a half for each of the block's `size` threads. In each warp, only the
// threads at the earliest point go on. They receive the value that `lane` sent, or a ballot.
INLINE uint2 __spvload_meet_warps(local uint *room, uint round, uint point, uint thread, uint size, uint sent, uint lane) {
  volatile local uint *values = room + STAMPS;
  volatile local ushort *points = (local ushort *)(values + size);
  values[thread] = sent;
  points[thread] = point;
  uint next = wait_for_block(room, round, point);

  uint first = thread / WARP * WARP, count = size - first < WARP ? size - first : WARP;
  uint received = lane < count ? values[first + lane] : 0;
  if (point < AT_BARRIER) {
#pragma nounroll
    for (uint other = 0; other < count; other++) {
      uint theirs = points[first + other];
      if (theirs < point) next = STAY;
      if (lane == BALLOT && theirs == point) received |= values[first + other] << other;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return (uint2)(next, received);
}
