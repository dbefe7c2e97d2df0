// Each GPU has two copy engines, one for each direction. An engine is a thread that copies in order.
#include <deque>
#include <map>
#include <vector>

#include "agents.h"
#include "faults.h"
#include "signals.h"

using namespace standin;

namespace {

struct Copy {
  void* to;
  const void* from;
  size_t size;
  std::vector<hsa_signal_t> dependencies;
  hsa_signal_t completion;
};

class Engine {
 public:
  explicit Engine(hsa_agent_t gpu) : gpu(gpu) {
    spawn([this] { serve(); });
  }

  void submit(Copy copy) {
    Lock lock(mutex);
    pending.push_back(std::move(copy));
    submitted.notify_one();
  }

 private:
  Copy next() {
    Lock lock(mutex);
    submitted.wait(lock, [this] { return !pending.empty(); });
    Copy copy = std::move(pending.front());
    pending.pop_front();
    return copy;
  }

  void serve() {
    while (true) {
      const Copy copy = next();
      for (hsa_signal_t dependency : copy.dependencies) await(dependency, HSA_SIGNAL_CONDITION_EQ, 0);
      lag();
      trace("copy of %zu bytes from %p to %p", copy.size, copy.from, copy.to);
      const DeviceWork work(gpu, "a copy engine");
      memmove(copy.to, copy.from, copy.size);
      complete(copy.completion);
    }
  }

  const hsa_agent_t gpu;
  std::mutex mutex;
  std::condition_variable submitted;
  std::deque<Copy> pending;
};

Engine& engine_between(hsa_agent_t to, hsa_agent_t from) {
  static std::mutex mutex;
  static auto& engines = leaked<std::map<std::pair<uint64_t, bool>, Engine>>();
  const bool upload = from.handle == cpu_agent;
  const hsa_agent_t gpu = upload ? to : from;
  Lock lock(mutex);
  return engines.try_emplace({gpu.handle, upload}, gpu).first->second;
}

}  // namespace

hsa_status_t hsa_amd_memory_async_copy(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent,
                                       size_t size, uint32_t dependency_count, const hsa_signal_t* dependencies,
                                       hsa_signal_t completion) {
  Engine& engine = engine_between(to_agent, from_agent);
  engine.submit({to, from, size, {dependencies, dependencies + dependency_count}, completion});
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void* to, hsa_agent_t to_agent, const void* from,
                                                 hsa_agent_t from_agent, size_t size, uint32_t dependency_count,
                                                 const hsa_signal_t* dependencies, hsa_signal_t completion,
                                                 hsa_amd_sdma_engine_id_t, bool) {
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, dependency_count, dependencies, completion);
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t from, uint32_t* free_engines) {
  return answer(free_engines, from.handle == cpu_agent ? HSA_AMD_SDMA_ENGINE_0 : HSA_AMD_SDMA_ENGINE_1);
}

extern "C" hsa_status_t hsa_amd_memory_get_preferred_copy_engine(hsa_agent_t, hsa_agent_t, uint32_t* engines) {
  return answer<uint32_t>(engines, 0);
}

hsa_status_t hsa_memory_copy(void* to, const void* from, size_t size) {
  memmove(to, from, size);
  return HSA_STATUS_SUCCESS;
}
