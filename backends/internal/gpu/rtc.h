// The run-time compiler, which needs no device.
#ifndef REPRISE_GPU_RTC_H
#define REPRISE_GPU_RTC_H

#include "api.h"

enum { GPU_RTC_MAX_TARGETS = 256 };

// NVRTC numbers its targets, and AMD's compiler names them.
typedef struct {
  int major, minor;
  int target_count, numbers[GPU_RTC_MAX_TARGETS];
  const char *names[GPU_RTC_MAX_TARGETS];
} gpu_rtc_info;

// The caller frees both arrays, whether or not the compilation succeeded.
typedef struct {
  char *code, *log;
  size_t code_size, log_size;
} gpu_rtc_result;

gpu_status gpu_rtc_describe(const gpu_api *api, gpu_rtc_info *info);
// options holds option_count strings, one after another.
gpu_status gpu_rtc_compile(const gpu_api *api, const char *source, const char *header_name, const char *header,
                           const char *options, int option_count, int ptx, gpu_rtc_result *result);

#endif
