// What the stand-in and a kernel that was compiled for the host agree on.
#pragma once

#include <stdint.h>

namespace standin {

constexpr unsigned max_block_threads = 1024;
constexpr unsigned max_wave_size = 64;
constexpr unsigned shared_memory_bytes = 64 << 10;

struct Dim3 {
  unsigned x, y, z;
};

// WaveValues holds one value from each thread of a wave, which is AMD's word for a warp.
struct WaveValues {
  uint64_t present;  // a bit for each lane that gave a value
  uint64_t lanes[max_wave_size];
};

// Thread is what the running thread of a kernel sees.
struct Thread {
  Dim3 thread_index, block_index, block_size, grid_size;
  unsigned lane, wave_size;
  const char* arguments;

  // sync_block returns once every unfinished thread of the block has called it.
  void (*sync_block)();
  // share_with_wave does the same for the wave, and returns what each lane passed.
  const WaveValues& (*share_with_wave)(uint64_t value);
};

// HostKernel is exported for each kernel, as standin_kernel_NAME.
struct HostKernel {
  void (*run_thread)(const Thread*);
  // The kernel's own arguments take this many bytes. HIP puts hidden ones after them.
  unsigned argument_bytes;
  // Returns the shared_memory_bytes that `extern __shared__` arrays name on the calling host thread.
  char* (*dynamic_shared_memory)();
};

}  // namespace standin
