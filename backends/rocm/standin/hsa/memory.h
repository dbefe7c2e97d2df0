// Every agent's memory is the host's. An overrun or a use after free faults, as it may on a GPU.
#pragma once

#include "support.h"

namespace standin {

// allocate returns null if the agent has no room. hsa_amd_memory_pool_free frees the result.
char* allocate(hsa_agent_t agent, size_t size);

size_t memory_capacity(hsa_agent_t agent);
size_t available_memory(hsa_agent_t agent);

}  // namespace standin
