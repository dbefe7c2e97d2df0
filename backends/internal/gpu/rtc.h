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

typedef struct {
  int header_count, option_count, name_count;
  int ptx;  // whether to fetch PTX instead of machine code
} gpu_rtc_request;

// The caller frees the arrays, whether or not the compilation succeeded. entries has a line for each name.
typedef struct {
  char *code, *log, *entries;
  size_t code_size, log_size;
} gpu_rtc_result;

gpu_status gpu_rtc_describe(const gpu_api *api, gpu_rtc_info *info);
// strings holds the source, the headers' names, their texts, the options and the name expressions, one after another.
// Each ends in a zero.
gpu_status gpu_rtc_compile(const gpu_api *api, gpu_rtc_request request, const char *strings, gpu_rtc_result *result);

#endif
