#include "memory.h"

#include <sys/mman.h>

#include <deque>
#include <map>
#include <span>

#include "agents.h"

using namespace standin;

namespace {

constexpr size_t page = 4096;
constexpr int mapping_flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// A freed allocation's addresses stay reserved, and unreadable, until this many more have been freed.
constexpr size_t quarantine_length = 1024;

struct Allocation {
  size_t size;
  hsa_agent_t agent;
};

struct Memory {
  std::mutex mutex;
  std::map<char*, Allocation> allocations;
  std::map<uint64_t, size_t> used;  // by agent
  std::deque<std::span<char>> quarantine;
};
Memory& memory = leaked<Memory>();

}  // namespace

size_t standin::memory_capacity(hsa_agent_t agent) { return agent.handle == cpu_agent ? 8UL << 30 : 4UL << 30; }

size_t standin::available_memory(hsa_agent_t agent) {
  Lock lock(memory.mutex);
  return memory_capacity(agent) - memory.used[agent.handle];
}

char* standin::allocate(hsa_agent_t agent, size_t size) {
  size = (size + page - 1) / page * page;
  Lock lock(memory.mutex);
  if (size == 0 || size > memory_capacity(agent) - memory.used[agent.handle]) return nullptr;

  // The page after the allocation stays unreadable.
  char* start = (char*)mmap(nullptr, size + page, PROT_NONE, mapping_flags, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  mprotect(start, size, PROT_READ | PROT_WRITE);
  memory.used[agent.handle] += size;
  memory.allocations[start] = {size, agent};
  return start;
}

hsa_status_t hsa_amd_memory_pool_free(void* address) {
  if (!address) return HSA_STATUS_SUCCESS;
  Lock lock(memory.mutex);
  const auto entry = memory.allocations.extract((char*)address);
  if (entry.empty()) die("%p was freed, but is no allocation", address);
  const Allocation freed = entry.mapped();
  memory.used[freed.agent.handle] -= freed.size;

  mmap(address, freed.size, PROT_NONE, mapping_flags | MAP_FIXED, -1, 0);
  memory.quarantine.emplace_back((char*)address, freed.size + page);
  if (memory.quarantine.size() > quarantine_length) {
    munmap(memory.quarantine.front().data(), memory.quarantine.front().size());
    memory.quarantine.pop_front();
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void* address, hsa_amd_pointer_info_t* out, void* (*)(size_t), uint32_t*,
                                  hsa_agent_t**) {
  out->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  Lock lock(memory.mutex);
  const auto next = memory.allocations.upper_bound((char*)address);
  if (next == memory.allocations.begin()) return HSA_STATUS_SUCCESS;
  const auto& [start, allocation] = *std::prev(next);
  if (address >= start + allocation.size) return HSA_STATUS_SUCCESS;

  out->type = HSA_EXT_POINTER_TYPE_HSA;
  out->agentBaseAddress = start;
  out->hostBaseAddress = start;
  out->sizeInBytes = allocation.size;
  out->agentOwner = allocation.agent;
  return HSA_STATUS_SUCCESS;
}

// Every agent can already reach every address, so granting access and pinning do nothing.

hsa_status_t hsa_amd_agents_allow_access(uint32_t, const hsa_agent_t*, const uint32_t*, const void*) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void* address, size_t, hsa_agent_t*, int, hsa_amd_memory_pool_t, uint32_t,
                                         void** out) {
  return answer(out, address);
}

hsa_status_t hsa_amd_memory_unlock(void*) { return HSA_STATUS_SUCCESS; }
