// Runs a kernel's launch, block after block, and checks what a GPU would get wrong in silence.
#pragma once

#include "support.h"

namespace standin {

void dispatch(hsa_agent_t agent, const hsa_kernel_dispatch_packet_t& packet);

}  // namespace standin
