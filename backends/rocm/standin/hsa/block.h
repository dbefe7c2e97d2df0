// Runs the threads of one block, one at a time.
#pragma once

#include "../kernel/abi.h"

namespace standin {

// run_block takes the arguments, the sizes and the block's index from `launch`, and fills in the rest for each thread.
void run_block(const HostKernel& kernel, const Thread& launch);

}  // namespace standin
