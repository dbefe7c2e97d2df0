//go:build cgo && (cuda || rocm)

#include "rtc.h"

#include <stdlib.h>
#include <string.h>

#include "signals.h"

enum { RTC_OUT_OF_MEMORY = 1 };

gpu_status gpu_rtc_describe(const gpu_api *api, gpu_rtc_info *info) {
  KEEP_SIGNALS();
  GPU_TRY(api, rtc_version, &info->major, &info->minor);
  if (GPU_HAS(api, rtc_isa_count)) {
    size_t count;
    GPU_TRY(api, rtc_isa_count, &count);
    for (size_t i = 0; i < count && i < GPU_RTC_MAX_TARGETS; i++) {
      GPU_TRY(api, rtc_isa_name, i, &info->names[info->target_count++]);
    }
    return GPU_OK;
  }
  GPU_TRY(api, rtc_target_count, &info->target_count);
  if (info->target_count > GPU_RTC_MAX_TARGETS) return (gpu_status){RTC_OUT_OF_MEMORY, GPU_rtc_targets};
  return GPU_CALL(api, rtc_targets, info->numbers);
}

// The log, the PTX and the binary are all fetched in the same two steps.
static gpu_status fetch(const gpu_api *api, gpu_handle program, int measure, int read, char **data, size_t *size) {
  int code = ((gpu_rtc_log_size_fn)api->functions[measure])(program, size);
  if (code) return (gpu_status){code, measure};
  if (!(*data = calloc(*size + 1, 1))) return (gpu_status){RTC_OUT_OF_MEMORY, read};
  return (gpu_status){*size ? ((gpu_rtc_log_fn)api->functions[read])(program, *data) : 0, read};
}

gpu_status gpu_rtc_compile(const gpu_api *api, const char *source, const char *header_name, const char *header,
                           const char *options, int option_count, int ptx, gpu_rtc_result *result) {
  KEEP_SIGNALS();
  const char *list[option_count + 1];
  for (int i = 0; i < option_count; i++, options += strlen(options) + 1) list[i] = options;

  gpu_handle program;
  GPU_TRY(api, rtc_create, &program, source, "kernel.cu", 1, &header, &header_name);
  gpu_status status = GPU_CALL(api, rtc_compile, program, option_count, list);
  if (status.code) {
    fetch(api, program, GPU_rtc_log_size, GPU_rtc_log, &result->log, &result->log_size);
  } else if (ptx) {
    status = fetch(api, program, GPU_rtc_ptx_size, GPU_rtc_ptx, &result->code, &result->code_size);
  } else {
    status = fetch(api, program, GPU_rtc_binary_size, GPU_rtc_binary, &result->code, &result->code_size);
  }
  gpu_status destroyed = GPU_CALL(api, rtc_destroy, &program);
  return status.code ? status : destroyed;
}
