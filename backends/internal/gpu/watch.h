// Seeing other libraries wait for the device, through CUPTI's callbacks.
#ifndef REPRISE_GPU_WATCH_H
#define REPRISE_GPU_WATCH_H

#include <stdbool.h>

#include "cupti_abi.h"

// gpu_subscribe lasts for the life of the process, unless it fails.
gpu_status gpu_subscribe(const gpu_api *cupti, const gpu_api *driver);
// gpu_cupti_explain returns the name of a code, or NULL.
const char *gpu_cupti_explain(const gpu_api *cupti, int code);

// A thread's list of the calls that waited.
typedef struct {
  bool on;
  const char **calls;
  size_t count;
} gpu_watch;

// gpu_watch_swap replaces the thread's list, and returns the old one. The caller frees its array.
gpu_watch gpu_watch_swap(gpu_watch next);

// OWN_CALLS hides the thread's calls from its watch until the function returns.
#define OWN_CALLS() __attribute__((cleanup(gpu_own_end), unused)) int own_ = gpu_own_depth++

extern __thread int gpu_own_depth;
static inline void gpu_own_end(const int *depth) { gpu_own_depth = *depth; }

#endif
