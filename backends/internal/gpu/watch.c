//go:build cgo && (cuda || rocm)

#include "watch.h"

#include <stdlib.h>

#include "signals.h"

__thread int gpu_own_depth;
static __thread gpu_watch watch;

gpu_watch gpu_watch_swap(gpu_watch next) {
  gpu_watch old = watch;
  watch = next;
  return old;
}

// The driver's cuPointerGetAttributes, which is all that the rules ask of it.
typedef gpu_pointer_attributes_fn lookup;

// Memory that the driver cannot place counts as the device's, so that doubt reports nothing.
static int memory_at(lookup ask, gpu_addr addr) {
  int attribute = GPU_POINTER_MEMORY_TYPE, type = GPU_MEMORY_PAGEABLE;
  return ask(1, &attribute, (void *[]){&type}, addr) ? GPU_MEMORY_DEVICE : type;
}

static int memory_of(lookup ask, gpu_copy_end end) {
  switch (end.type) {
    case GPU_MEMORY_HOST: return memory_at(ask, end.host);
    case GPU_MEMORY_UNIFIED: return memory_at(ask, end.device);
    default: return GPU_MEMORY_DEVICE;
  }
}

static bool on_host(int memory) { return memory == GPU_MEMORY_PAGEABLE || memory == GPU_MEMORY_HOST; }

// The rules. Each is given its call's parameters, as a struct.

static bool always(lookup ask, const void *params) { return true; }

// Freeing nothing is how the runtime API is told to initialise.
static bool unless_null(lookup ask, const void *params) { return *(const gpu_addr *)params != 0; }

// A synchronous copy waits unless it stays on the device.
static bool with_host_1d(lookup ask, const void *params) {
  const gpu_copy_1d *copy = params;
  return copy->size && (on_host(memory_at(ask, copy->dst)) || on_host(memory_at(ask, copy->src)));
}

static bool with_host_2d(lookup ask, const void *params) {
  const gpu_copy_2d *copy = *(gpu_copy_2d *const *)params;
  return copy && (on_host(memory_of(ask, copy->dst.end)) || on_host(memory_of(ask, copy->src.end)));
}

static bool with_host_3d(lookup ask, const void *params) {
  const gpu_copy_3d *copy = *(gpu_copy_3d *const *)params;
  return copy && (on_host(memory_of(ask, copy->dst.end)) || on_host(memory_of(ask, copy->src.end)));
}

// An asynchronous copy waits if it writes pageable memory. One that reads it is staged, and need not.
static bool to_pageable_1d(lookup ask, const void *params) {
  const gpu_copy_1d *copy = params;
  return copy->size && memory_at(ask, copy->dst) == GPU_MEMORY_PAGEABLE;
}

static bool to_pageable_2d(lookup ask, const void *params) {
  const gpu_copy_2d *copy = *(gpu_copy_2d *const *)params;
  return copy && memory_of(ask, copy->dst.end) == GPU_MEMORY_PAGEABLE;
}

static bool to_pageable_3d(lookup ask, const void *params) {
  const gpu_copy_3d *copy = *(gpu_copy_3d *const *)params;
  return copy && memory_of(ask, copy->dst.end) == GPU_MEMORY_PAGEABLE;
}

static void note(const char *call) {
  const char **calls = realloc(watch.calls, (watch.count + 1) * sizeof *calls);
  if (!calls) return;
  calls[watch.count++] = call;
  watch.calls = calls;
}

// CUPTI calls this on the thread that called the driver.
static void on_call(void *ask, int domain, uint32_t id, const void *data) {
  const gpu_callback_data *call = data;
  if (!watch.on || gpu_own_depth || domain != GPU_CUPTI_DRIVER_DOMAIN || call->site != GPU_CUPTI_ENTER) return;
  switch (id) {
#define X(name, id, rule)                             \
  case id:                                            \
    if (rule((lookup)ask, call->params)) note(#name); \
    break;
    GPU_WAITING_CALLS(X)
#undef X
  }
}

gpu_status gpu_subscribe(const gpu_api *cupti, const gpu_api *driver) {
#define X(name, id, rule) id,
  static const uint32_t ids[] = {GPU_WAITING_CALLS(X)};
#undef X
  KEEP_SIGNALS();
  gpu_handle subscriber;
  GPU_TRY(cupti, cupti_subscribe, &subscriber, on_call, (void *)driver->functions[GPU_pointer_attributes]);
  for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
    gpu_status status = GPU_CALL(cupti, cupti_enable, 1, subscriber, GPU_CUPTI_DRIVER_DOMAIN, ids[i]);
    if (!status.code || (status.code == GPU_CUPTI_INVALID_PARAMETER && ids[i] >= GPU_CUPTI_FIRST_NEW_ID)) continue;
    (void)GPU_CALL(cupti, cupti_unsubscribe, subscriber);
    return status;
  }
  return GPU_OK;
}

const char *gpu_cupti_explain(const gpu_api *cupti, int code) {
  const char *name = NULL;
  return GPU_CALL(cupti, cupti_error_name, code, &name).code ? NULL : name;
}
