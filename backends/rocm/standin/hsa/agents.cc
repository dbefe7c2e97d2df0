#include "agents.h"

#include <array>

#include "../kernel/abi.h"
#include "memory.h"

using namespace standin;

namespace {

// These are newer than the headers that the stand-in is built with.
constexpr int scratch_limit_max = 0xa116;
constexpr int scratch_limit_current = 0xa117;

// From gfx10 on, a name has four digits.
bool is_rdna() { return settings().architecture.size() == strlen("gfx1100"); }

std::string uuid(hsa_agent_t agent) {
  char text[32];
  snprintf(text, sizeof text, "GPU-%016lx", 0xabcdef0012340000 + agent.handle);
  return text;
}

}  // namespace

unsigned standin::wave_size() { return is_rdna() ? 32 : 64; }

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* argument) {
  for (uint64_t agent = cpu_agent; agent <= cpu_agent + settings().gpus; agent++) {
    const hsa_status_t status = visit({agent}, argument);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* out) {
  static uint32_t flush_registers[2];
  switch ((int)attribute) {
    // Identity.
    case HSA_AGENT_INFO_DEVICE:
      return answer(out, agent.handle == cpu_agent ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME: return answer_text(out, settings().architecture);
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return answer_text(out, "Stand-in " + settings().architecture);
    case HSA_AMD_AGENT_INFO_UUID: return answer_text(out, uuid(agent));
    case HSA_AMD_AGENT_INFO_CHIP_ID: return answer<uint32_t>(out, 0x74a1);
    case HSA_AMD_AGENT_INFO_BDFID: return answer<uint32_t>(out, agent.handle << 8);
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: return answer<uint32_t>(out, agent.handle - cpu_agent);
    case HSA_AMD_AGENT_INFO_DOMAIN:
    case HSA_AMD_AGENT_INFO_ASIC_REVISION: return answer<uint32_t>(out, 0);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR: return answer<uint16_t>(out, 1);

    // Limits.
    case HSA_AGENT_INFO_WAVEFRONT_SIZE: return answer<uint32_t>(out, wave_size());
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: return answer<uint32_t>(out, max_block_threads);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return answer<std::array<uint16_t, 3>>(out, {max_block_threads, max_block_threads, max_block_threads});
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return answer<uint32_t>(out, 1 << 17);
    case HSA_AMD_AGENT_INFO_MEMORY_AVAIL: return answer<uint64_t>(out, available_memory(agent));
    case scratch_limit_max:
    case scratch_limit_current: return answer<uint64_t>(out, 1 << 28);

    // Features.
    case HSA_AGENT_INFO_PROFILE: return answer(out, HSA_PROFILE_BASE);
    case HSA_AGENT_INFO_EXTENSIONS: return answer<std::array<uint8_t, 128>>(out, {});
    case HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES: return answer<uint64_t>(out, 0);
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES: return answer(out, settings().cooperative);
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS: return answer(out, false);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
      return answer<hsa_amd_hdp_flush_t>(out, {&flush_registers[0], &flush_registers[1]});
    case HSA_AMD_AGENT_INFO_NUM_SDMA_ENG: return answer<uint32_t>(out, 2);

    // Figures that only have to be plausible.
    case HSA_AGENT_INFO_CACHE_SIZE: return answer<std::array<uint32_t, 4>>(out, {32768, 32768, 32768, 32768});
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE: return answer<uint32_t>(out, 64);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT: return answer<uint32_t>(out, 8);
    case HSA_AMD_AGENT_INFO_NUM_XCC: return answer<uint32_t>(out, 1);
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: return answer<uint32_t>(out, 4);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: return answer<uint32_t>(out, 32);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY:
    case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY:
    case HSA_AMD_AGENT_INFO_MEMORY_WIDTH: return answer<uint32_t>(out, 1024);
    // The header says 64 bits, but HIP passes a field of 32.
    case HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: return answer<uint32_t>(out, 100'000'000);

    default: return unknown_attribute("agent", attribute);
  }
}

hsa_status_t hsa_agent_extension_supported(uint16_t, hsa_agent_t, uint16_t, uint16_t, bool* out) {
  return answer(out, false);
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t, hsa_status_t (*visit)(hsa_isa_t, void*), void* argument) {
  return visit({1}, argument);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t attribute, void* out) {
  const std::string features = is_rdna() ? "" : ":sramecc+:xnack-";
  const std::string name = "amdgcn-amd-amdhsa--" + settings().architecture + features;
  if (attribute == HSA_ISA_INFO_NAME_LENGTH) return answer<uint32_t>(out, name.size());
  return answer_text(out, name);
}
