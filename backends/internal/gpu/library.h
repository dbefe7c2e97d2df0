// Opening a library, and the calls that need no context.
#ifndef REPRISE_GPU_LIBRARY_H
#define REPRISE_GPU_LIBRARY_H

#include "api.h"

// gpu_open returns 0 on failure, with the reason in error.
gpu_handle gpu_open(const char *path, char *error, size_t size);
void gpu_close(gpu_handle library);
uintptr_t gpu_symbol(gpu_handle library, const char *name);
// gpu_file returns the file that the loader chose, or NULL.
const char *gpu_file(gpu_handle library);
// gpu_file_of returns the file that a function is in, or NULL.
const char *gpu_file_of(uintptr_t function);
const char *gpu_function_name(int function);

typedef struct {
  const char *name, *meaning;  // either may be NULL
} gpu_error_text;

typedef struct {
  int handle;
  size_t memory;
  char name[256], pci[32];
  unsigned char uuid[16];
} gpu_description;

gpu_error_text gpu_explain(const gpu_api *api, int code);
gpu_status gpu_version(const gpu_api *api, int *version);
// These three ask an optional library for its own version. The parts are the major, minor and patch numbers.
gpu_status gpu_blas_version(const gpu_api *api, int parts[3]);
gpu_status gpu_comm_version(const gpu_api *api, int *version);
gpu_status gpu_cupti_version(const gpu_api *api, uint32_t *version);
gpu_status gpu_start(const gpu_api *api, int *devices);
gpu_status gpu_describe(const gpu_api *api, int index, gpu_description *description);
gpu_status gpu_attribute(const gpu_api *api, int device, int id, int *value);
gpu_status gpu_properties(const gpu_api *api, int device, void *properties);
gpu_status gpu_context_active(const gpu_api *api, int device, int *active);

#endif
