// Starting the runtime, and its clock. The stand-in notes only when work ends, and says that it took a nanosecond.
#include "signals.h"

using namespace standin;

hsa_status_t hsa_init() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_shut_down() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t, const char** out) {
  *out = "an error of the HIP stand-in";
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* out) {
  switch ((int)attribute) {
    case HSA_SYSTEM_INFO_TIMESTAMP: return answer(out, now_ns());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: return answer<uint64_t>(out, 1'000'000'000);
    case HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED:
    case HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT:
    case HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED: return answer(out, false);
    default: return unknown_attribute("system", attribute);
  }
}

hsa_status_t hsa_system_extension_supported(uint16_t, uint16_t, uint16_t, bool* out) { return answer(out, false); }

hsa_status_t hsa_system_get_major_extension_table(uint16_t, uint16_t, size_t, void*) {
  return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

extern "C" hsa_status_t hsa_amd_enable_logging(uint8_t*, void*) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_async_copy_enable(bool) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t*, int) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* out) {
  out->end = Signal::of(signal).completed_ns;
  out->start = out->end - 1;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal, hsa_amd_profiling_async_copy_time_t* out) {
  out->end = Signal::of(signal).completed_ns;
  out->start = out->end - 1;
  return HSA_STATUS_SUCCESS;
}
