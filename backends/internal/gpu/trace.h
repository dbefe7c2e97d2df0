// Ranges for a profiler. The library is ROCTx, or a tool that takes NVTX's calls.
#ifndef REPRISE_GPU_TRACE_H
#define REPRISE_GPU_TRACE_H

#include <stdbool.h>

#include "api.h"

// gpu_trace_attach reports whether the library takes ranges.
bool gpu_trace_attach(const gpu_api *api);
// The name needs no terminator.
uint64_t gpu_trace_begin(const gpu_api *api, const char *name, size_t length);
void gpu_trace_end(const gpu_api *api, uint64_t range);

#endif
