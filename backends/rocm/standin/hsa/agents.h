// The machine's agents, which is HSA's word for processors: one CPU, and then the GPUs.
#pragma once

#include "support.h"

namespace standin {

constexpr uint64_t cpu_agent = 1;

// wave_size returns the number of threads in a wave on the chosen architecture.
unsigned wave_size();

}  // namespace standin
