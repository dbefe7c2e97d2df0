//go:build cgo && (cuda || rocm)

#include "trace.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "nvtx_abi.h"
#include "signals.h"

// A tool may keep the tables and fill them again, so the slots are read at each call.
static gpu_nvtx_slot slots[GPU_NVTX_MODULES][GPU_NVTX_SLOTS];
static gpu_nvtx_slot *tables[GPU_NVTX_MODULES][GPU_NVTX_SLOTS + 1];

static int module_table(int module, gpu_nvtx_slot ***table, unsigned *size) {
  if (module < 1 || module >= GPU_NVTX_MODULES) return 0;
  for (int i = 1; i < GPU_NVTX_SLOTS; i++) tables[module][i] = &slots[module][i];
  if (table) *table = tables[module];
  if (size) *size = GPU_NVTX_SLOTS;
  return 1;
}

static void set_tool_version(uint32_t version) {}

static const void *export_table(uint32_t id) {
  static const gpu_nvtx_callbacks callbacks = {sizeof callbacks, module_table};
  static const gpu_nvtx_version_info version = {sizeof version, GPU_NVTX_VERSION, 0, set_tool_version};
  switch (id) {
    case GPU_NVTX_CALLBACKS: return &callbacks;
    case GPU_NVTX_VERSION_INFO: return &version;
    default: return NULL;
  }
}

#define NVTX GPU_HAS(api, nvtx_attach)
#define FUNCTION(name, slot) \
  (NVTX ? (gpu_##name##_fn)slots[GPU_NVTX_CORE][slot] : (gpu_##name##_fn)api->functions[GPU_##name])
#define RANGE_START FUNCTION(range_start, GPU_NVTX_RANGE_START)
#define RANGE_END FUNCTION(range_end, GPU_NVTX_RANGE_END)

bool gpu_trace_attach(const gpu_api *api) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static uintptr_t attached;  // the tool that has the slots

  KEEP_SIGNALS();
  pthread_mutex_lock(&mutex);
  if (NVTX && attached != api->functions[GPU_nvtx_attach]) {
    attached = api->functions[GPU_nvtx_attach];
    memset(slots, 0, sizeof slots);
    if (!((gpu_nvtx_attach_fn)attached)(export_table)) memset(slots, 0, sizeof slots);
  }
  bool ready = RANGE_START && RANGE_END;
  pthread_mutex_unlock(&mutex);
  return ready;
}

uint64_t gpu_trace_begin(const gpu_api *api, const char *name, size_t length) {
  gpu_range_start_fn start = RANGE_START;
  char *text = strndup(length ? name : "", length);
  uint64_t range = start && text ? start(text) : 0;
  free(text);
  return range;
}

void gpu_trace_end(const gpu_api *api, uint64_t range) {
  gpu_range_end_fn end = RANGE_END;
  if (end) end(range);
}
