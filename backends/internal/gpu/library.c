//go:build cgo && (cuda || rocm)

#define _GNU_SOURCE
#include "library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#include "signals.h"

gpu_handle gpu_open(const char *path, char *error, size_t size) {
  KEEP_SIGNALS();
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  // dlerror is thread-local, so it has to be read before Go can change threads.
  if (!library) snprintf(error, size, "%s", dlerror());
  return (gpu_handle)library;
}

void gpu_close(gpu_handle library) {
  KEEP_SIGNALS();
  dlclose((void *)library);
}

uintptr_t gpu_symbol(gpu_handle library, const char *name) { return (uintptr_t)dlsym((void *)library, name); }

const char *gpu_file(gpu_handle library) {
  struct link_map *map;
  return dlinfo((void *)library, RTLD_DI_LINKMAP, &map) ? NULL : map->l_name;
}

const char *gpu_file_of(uintptr_t function) {
  Dl_info info;
  return dladdr((void *)function, &info) ? info.dli_fname : NULL;
}

const char *gpu_function_name(int function) {
#define X(name, ...) #name,
  static const char *const names[] = {GPU_FUNCTIONS(X) GPU_TRACE_FUNCTIONS(X)};
#undef X
  return names[function];
}

gpu_error_text gpu_explain(const gpu_api *api, int code) {
  // The stub driver fails these too, and leaves the strings unset.
  gpu_error_text text = {NULL, NULL};
  if (GPU_CALL(api, error_name, code, &text.name).code) text.name = NULL;
  if (GPU_CALL(api, error_string, code, &text.meaning).code) text.meaning = NULL;
  return text;
}

gpu_status gpu_version(const gpu_api *api, int *version) {
  KEEP_SIGNALS();  // HIP initialises itself in whichever call comes first
  return GPU_CALL(api, version, version);
}

gpu_status gpu_blas_version(const gpu_api *api, int parts[3]) {
  // libraryPropertyType numbers the three parts from 0.
  for (int part = 0; part < 3; part++) GPU_TRY(api, lt_property, part, &parts[part]);
  return GPU_OK;
}

gpu_status gpu_comm_version(const gpu_api *api, int *version) { return GPU_CALL(api, comm_version, version); }

gpu_status gpu_cupti_version(const gpu_api *api, uint32_t *version) { return GPU_CALL(api, cupti_version, version); }

gpu_status gpu_start(const gpu_api *api, int *devices) {
  KEEP_SIGNALS();
  GPU_TRY(api, init, 0);
  return GPU_CALL(api, device_count, devices);
}

gpu_status gpu_describe(const gpu_api *api, int index, gpu_description *d) {
  GPU_TRY(api, device_get, &d->handle, index);
  GPU_TRY(api, device_name, d->name, sizeof d->name - 1, d->handle);
  GPU_TRY(api, device_uuid, d->uuid, d->handle);
  GPU_TRY(api, device_pci, d->pci, sizeof d->pci - 1, d->handle);
  return GPU_CALL(api, device_memory, &d->memory, d->handle);
}

gpu_status gpu_attribute(const gpu_api *api, int device, int id, int *value) {
  return GPU_CALL(api, device_attribute, value, id, device);
}

gpu_status gpu_properties(const gpu_api *api, int device, void *properties) {
  return GPU_CALL(api, device_properties, properties, device);
}

gpu_status gpu_context_active(const gpu_api *api, int device, int *active) {
  return GPU_CALL(api, context_state, device, &(unsigned){0}, active);
}
