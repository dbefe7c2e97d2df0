//go:build cgo && (cuda || rocm)

#include "management.h"

#define CALL(name, ...) (GPU_HAS(api, name) ? GPU_CALL(api, name, __VA_ARGS__).code : GPU_NVML_FUNCTION_NOT_FOUND)

int gpu_nvml_start(const gpu_api *api) { return CALL(nvml_init); }

int gpu_nvml_own_version(const gpu_api *api, gpu_nvml_text *version) {
  return CALL(nvml_version, version->text, sizeof version->text);
}

int gpu_nvml_kernel_version(const gpu_api *api, gpu_nvml_text *version) {
  return CALL(nvml_driver_version, version->text, sizeof version->text);
}

int gpu_nvml_find_uuid(const gpu_api *api, const char *uuid, gpu_handle *device) {
  return CALL(nvml_by_uuid, uuid, device);
}

int gpu_nvml_find_pci(const gpu_api *api, const char *pci, gpu_handle *device) {
  return CALL(nvml_by_pci, pci, device);
}

int gpu_nvml_find_parent(const gpu_api *api, gpu_handle device, gpu_handle *parent) {
  return CALL(nvml_parent, device, parent);
}

int gpu_nvml_read_memory(const gpu_api *api, gpu_handle device, gpu_nvml_memory *memory) {
  return CALL(nvml_memory, device, memory);
}

int gpu_nvml_read_errors(const gpu_api *api, gpu_handle device, int period, unsigned long long *count) {
  return CALL(nvml_ecc_errors, device, GPU_NVML_UNCORRECTED, period, count);
}

int gpu_nvml_read_rows(const gpu_api *api, gpu_handle device, gpu_nvml_rows *rows) {
  return CALL(nvml_remapped_rows, device, &rows->correctable, &rows->uncorrectable, &rows->pending, &rows->failed);
}

int gpu_nvml_read_throttling(const gpu_api *api, gpu_handle device, unsigned long long *reasons) {
  // NVML has renamed this function, and deprecated the name that older drivers have.
  if (GPU_HAS(api, nvml_clock_events)) return CALL(nvml_clock_events, device, reasons);
  return CALL(nvml_throttling, device, reasons);
}
