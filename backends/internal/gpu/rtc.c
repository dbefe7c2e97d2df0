//go:build cgo && (cuda || rocm)

#include "rtc.h"

#include <stdio.h>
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

// The compiler's own strings go with the program, so they are copied.
static gpu_status fetch_entries(const gpu_api *api, gpu_handle program, const char **names, int count, char **lines) {
  size_t size = 0;
  for (int i = 0; i < count; i++) {
    const char *entry;
    GPU_TRY(api, rtc_lowered_name, program, names[i], &entry);
    char *grown = realloc(*lines, size + strlen(entry) + sizeof "\n");
    if (!grown) return (gpu_status){RTC_OUT_OF_MEMORY, GPU_rtc_lowered_name};
    *lines = grown;
    size += sprintf(grown + size, "%s\n", entry);
  }
  return GPU_OK;
}

static gpu_status build(const gpu_api *api, gpu_handle program, gpu_rtc_request request, const char **options,
                        const char **names, gpu_rtc_result *result) {
  for (int i = 0; i < request.name_count; i++) GPU_TRY(api, rtc_add_name, program, names[i]);
  gpu_status status = GPU_CALL(api, rtc_compile, program, request.option_count, options);
  if (status.code) {
    fetch(api, program, GPU_rtc_log_size, GPU_rtc_log, &result->log, &result->log_size);
    return status;
  }
  status = fetch_entries(api, program, names, request.name_count, &result->entries);
  if (status.code) return status;
  if (request.ptx) return fetch(api, program, GPU_rtc_ptx_size, GPU_rtc_ptx, &result->code, &result->code_size);
  return fetch(api, program, GPU_rtc_binary_size, GPU_rtc_binary, &result->code, &result->code_size);
}

gpu_status gpu_rtc_compile(const gpu_api *api, gpu_rtc_request request, const char *strings, gpu_rtc_result *result) {
  KEEP_SIGNALS();
  const int count = 1 + 2 * request.header_count + request.option_count + request.name_count;
  const char **list = calloc(count, sizeof *list);
  if (!list) return (gpu_status){RTC_OUT_OF_MEMORY, GPU_rtc_create};
  for (int i = 0; i < count; i++, strings += strlen(strings) + 1) list[i] = strings;
  const char **header_names = list + 1;
  const char **headers = header_names + request.header_count;
  const char **options = headers + request.header_count;
  const char **names = options + request.option_count;

  gpu_handle program;
  gpu_status status =
      GPU_CALL(api, rtc_create, &program, list[0], "kernel.cu", request.header_count, headers, header_names);
  if (!status.code) {
    status = build(api, program, request, options, names, result);
    gpu_status destroyed = GPU_CALL(api, rtc_destroy, &program);
    if (!status.code) status = destroyed;
  }
  free(list);
  return status;
}
