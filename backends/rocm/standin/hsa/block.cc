// One fiber runs thread after thread until a thread has to wait. That thread keeps the fiber, and the next thread gets
// another. So a kernel with no barrier needs only one fiber.
#include "block.h"

#include <algorithm>
#include <deque>
#include <memory>

#include "fiber.h"
#include "support.h"

using namespace standin;

namespace {

// A Barrier opens when all of its unfinished threads have arrived.
struct Barrier {
  unsigned unfinished = 0;
  unsigned arrived = 0;
  unsigned generation = 0;  // how often it has opened

  void open_if_full() {
    if (arrived == 0 || arrived < unfinished) return;
    arrived = 0;
    generation++;
  }

  void leave() {
    unfinished--;
    open_if_full();
  }
};

struct Wave {
  Barrier barrier;
  // A lane may share its next value before the others have read this one, so generations alternate between two.
  WaveValues values[2];
};

constexpr unsigned min_wave_size = 32;

struct Block {
  const HostKernel* kernel;
  Thread thread;  // the one that is running
  unsigned wave_index;
  unsigned thread_count, started;
  Dim3 next_index;
  unsigned steps;  // rises whenever a thread arrives at a barrier or finishes

  Barrier barrier;
  Wave waves[max_block_threads / min_wave_size];
  std::deque<Fiber> fibers;
};

thread_local Block* block __attribute__((tls_model("initial-exec")));

void wait_at(Barrier& barrier) {
  const Dim3 thread_index = block->thread.thread_index;
  const unsigned lane = block->thread.lane;
  const unsigned wave_index = block->wave_index;
  const unsigned generation = barrier.generation;

  block->steps++;
  barrier.arrived++;
  barrier.open_if_full();
  while (barrier.generation == generation) Fiber::pause();

  block->thread.thread_index = thread_index;
  block->thread.lane = lane;
  block->wave_index = wave_index;
}

void sync_block() { wait_at(block->barrier); }

const WaveValues& share_with_wave(uint64_t value) {
  Wave& wave = block->waves[block->wave_index];
  WaveValues& values = wave.values[wave.barrier.generation % 2];
  if (wave.barrier.arrived == 0) values.present = 0;
  values.present |= 1ULL << block->thread.lane;
  values.lanes[block->thread.lane] = value;
  wait_at(wave.barrier);
  return values;
}

void advance(Dim3& index, const Dim3& size) {
  index.x++;
  if (index.x < size.x) return;
  index.x = 0;
  index.y++;
  if (index.y < size.y) return;
  index.y = 0;
  index.z++;
}

void run_remaining_threads() {
  Block& b = *block;
  while (b.started < b.thread_count) {
    b.thread.thread_index = b.next_index;
    b.thread.lane = b.started & (b.thread.wave_size - 1);
    b.wave_index = b.started >> __builtin_ctz(b.thread.wave_size);
    b.started++;
    advance(b.next_index, b.thread.block_size);

    b.kernel->run_thread(&b.thread);

    b.steps++;
    b.barrier.leave();
    b.waves[b.wave_index].barrier.leave();
  }
}

void prepare(Block& b, const HostKernel& kernel, const Thread& launch) {
  b.kernel = &kernel;
  b.thread = launch;
  b.thread.sync_block = sync_block;
  b.thread.share_with_wave = share_with_wave;
  b.thread_count = launch.block_size.x * launch.block_size.y * launch.block_size.z;
  b.started = 0;
  b.next_index = {0, 0, 0};
  b.barrier = {.unfinished = b.thread_count};
  for (unsigned first = 0; first < b.thread_count; first += launch.wave_size) {
    b.waves[first / launch.wave_size].barrier = {.unfinished = std::min(launch.wave_size, b.thread_count - first)};
  }
}

}  // namespace

void standin::run_block(const HostKernel& kernel, const Thread& launch) {
  thread_local const auto own = std::make_unique<Block>();
  Block& b = *own;
  block = &b;
  prepare(b, kernel, launch);

  size_t fibers_used = 0;
  for (; b.started < b.thread_count; fibers_used++) {
    if (fibers_used == b.fibers.size()) b.fibers.emplace_back();
    b.fibers[fibers_used].start(run_remaining_threads);
    b.fibers[fibers_used].resume();
  }

  while (b.barrier.unfinished > 0) {
    const unsigned steps_before = b.steps;
    for (size_t i = 0; i < fibers_used; i++) {
      if (!b.fibers[i].finished()) b.fibers[i].resume();
    }
    if (b.steps == steps_before) die("a block is deadlocked: some threads wait at a shuffle, and others at a barrier");
  }
}
