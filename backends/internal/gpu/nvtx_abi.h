// How an NVTX tool attaches. NVTX has no library of its own: each client offers the tool
// tables of empty slots, and calls whatever the tool puts in them.
#ifndef REPRISE_GPU_NVTX_ABI_H
#define REPRISE_GPU_NVTX_ABI_H

#include "api.h"

enum { GPU_NVTX_VERSION = 3 };

// What a tool may ask for.
enum { GPU_NVTX_CALLBACKS = 1, GPU_NVTX_VERSION_INFO = 3 };

// The modules are numbered from 1, and none has more slots than this.
enum { GPU_NVTX_CORE = 1, GPU_NVTX_MODULES = 7, GPU_NVTX_SLOTS = 16 };

// The core's slots for nvtxRangeStartA and nvtxRangeEnd.
enum { GPU_NVTX_RANGE_START = 5, GPU_NVTX_RANGE_END = 7 };

typedef void (*gpu_nvtx_slot)(void);

// NvtxExportTableCallbacks.
typedef struct {
  size_t size;
  int (*module_table)(int module, gpu_nvtx_slot ***table, unsigned *size);
} gpu_nvtx_callbacks;

// NvtxExportTableVersionInfo.
typedef struct {
  size_t size;
  uint32_t version, reserved;
  void (*set_tool_version)(uint32_t);
} gpu_nvtx_version_info;

#endif
