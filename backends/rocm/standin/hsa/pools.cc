// The memory pools that each agent lists, and the links between them.
#include <array>

#include "../kernel/abi.h"
#include "agents.h"
#include "memory.h"

using namespace standin;

namespace {

enum Kind { fine_grained, coarse_grained, kernel_arguments, block_shared, kind_count };

hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, Kind kind) { return {agent.handle * kind_count + kind}; }
hsa_agent_t owner_of(hsa_amd_memory_pool_t pool) { return {pool.handle / kind_count}; }
Kind kind_of(hsa_amd_memory_pool_t pool) { return Kind(pool.handle % kind_count); }

uint32_t flags_of(Kind kind) {
  switch (kind) {
    case coarse_grained: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    case fine_grained: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    default: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
  }
}

hsa_amd_memory_pool_link_info_t pcie_link() {
  hsa_amd_memory_pool_link_info_t link{};
  link.link_type = HSA_AMD_LINK_INFO_TYPE_PCIE;
  link.numa_distance = 20;
  link.atomic_support_32bit = settings().pcie_atomics;
  link.atomic_support_64bit = settings().pcie_atomics;
  return link;
}

}  // namespace

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* argument) {
  constexpr std::array on_cpu{fine_grained, kernel_arguments, coarse_grained};
  constexpr std::array on_gpu{coarse_grained, fine_grained, block_shared};
  for (Kind kind : agent.handle == cpu_agent ? on_cpu : on_gpu) {
    const hsa_status_t status = visit(pool_of(agent, kind), argument);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void* out) {
  const bool shared = kind_of(pool) == block_shared;
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT: return answer(out, shared ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: return answer(out, flags_of(kind_of(pool)));
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return answer<size_t>(out, shared ? shared_memory_bytes : memory_capacity(owner_of(pool)));
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE: return answer<size_t>(out, 4096);
    default: return unknown_attribute("pool", attribute);
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute, void* out) {
  const bool own = agent.handle == owner_of(pool).handle;
  switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:
      return answer(out, own ? HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
                             : HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS: return answer<uint32_t>(out, own ? 0 : 1);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO: return answer(out, pcie_link());
    default: return unknown_attribute("link", attribute);
  }
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t, void** out) {
  *out = allocate(owner_of(pool), size);
  return *out ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}
