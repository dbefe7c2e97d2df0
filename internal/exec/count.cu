// The last node of a graph that asserts. Its Go twin is in count.go.
#include "reprise.h"

extern "C" __global__ void reprise_count_replay(unsigned* replays, unsigned period) {
  reprise::await_inputs();
  atomicInc(replays, period - 1);  // unlike a load and a store, this does not wait for memory
}
