// HIP's keywords, built-in variables and thread cooperation, for g++.
#pragma once

#include <unistd.h>

#include "entry.h"

#define __HIP__ 1
#define __HIPCC_RTC__ 1
#define __AMDGCN__ 1

#define __device__
#define __host__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A host thread runs one block at a time, so memory of its own is memory that the block shares.
#define __shared__ thread_local

using dim3 = standin::Dim3;

#define threadIdx (standin::current->thread_index)
#define blockIdx (standin::current->block_index)
#define blockDim (standin::current->block_size)
#define gridDim (standin::current->grid_size)
#define warpSize ((int)standin::current->wave_size)

inline void __syncthreads() { standin::current->sync_block(); }
inline void __threadfence() { __sync_synchronize(); }
inline void __threadfence_system() { __sync_synchronize(); }

// A kernel that sleeps is waiting for the host, which may need the core.
inline void __builtin_amdgcn_s_sleep(int) { usleep(200); }

// Each shuffle works within runs of `width` lanes.
template <class T>
T __shfl(T value, int source, int width = warpSize) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  const int first = standin::current->lane & -width;
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = standin::current->share_with_wave(bits).lanes[first + (source & (width - 1))];
  memcpy(&value, &bits, sizeof value);
  return value;
}

namespace standin {

inline int lane_in_run(int width) { return current->lane & (width - 1); }

// A lane whose source is outside its run keeps its own value.
template <class T>
T shuffle_within(T value, int source, int width) {
  const bool inside = source >= 0 && source < width;
  return __shfl(value, inside ? source : lane_in_run(width), width);
}

}  // namespace standin

template <class T>
T __shfl_xor(T value, int mask, int width = warpSize) {
  return standin::shuffle_within(value, standin::lane_in_run(width) ^ mask, width);
}

template <class T>
T __shfl_up(T value, unsigned distance, int width = warpSize) {
  return standin::shuffle_within(value, standin::lane_in_run(width) - distance, width);
}

template <class T>
T __shfl_down(T value, unsigned distance, int width = warpSize) {
  return standin::shuffle_within(value, standin::lane_in_run(width) + distance, width);
}

inline unsigned long long __ballot(int predicate) {
  const standin::WaveValues& votes = standin::current->share_with_wave(predicate != 0);
  unsigned long long mask = 0;
  for (int lane = 0; lane < warpSize; lane++) mask |= (votes.lanes[lane] & 1) << lane;
  return mask & votes.present;
}
