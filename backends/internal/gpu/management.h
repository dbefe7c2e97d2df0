// NVIDIA's management library. None of its calls creates a context.
#ifndef REPRISE_GPU_MANAGEMENT_H
#define REPRISE_GPU_MANAGEMENT_H

#include "api.h"

enum {
  GPU_NVML_VERSION_SIZE = 80,
  GPU_NVML_UNCORRECTED = 1,
  // A count of errors is since the driver was loaded, or over the life of the GPU.
  GPU_NVML_VOLATILE = 0,
  GPU_NVML_AGGREGATE = 1,
  GPU_NVML_FUNCTION_NOT_FOUND = 13,
};

// The bits of nvmlClocksEventReasons.
enum {
  GPU_NVML_IDLE = 0x1,
  GPU_NVML_APPLICATION_CLOCKS = 0x2,
  GPU_NVML_POWER_CAP = 0x4,
  GPU_NVML_HARDWARE_SLOWDOWN = 0x8,
  GPU_NVML_SYNC_BOOST = 0x10,
  GPU_NVML_SOFTWARE_THERMAL = 0x20,
  GPU_NVML_HARDWARE_THERMAL = 0x40,
  GPU_NVML_POWER_BRAKE = 0x80,
  GPU_NVML_DISPLAY_CLOCKS = 0x100,
};

typedef struct {
  char text[GPU_NVML_VERSION_SIZE];
} gpu_nvml_text;

typedef struct {
  unsigned correctable, uncorrectable, pending, failed;
} gpu_nvml_rows;

// Each returns NVML's code, which is GPU_NVML_FUNCTION_NOT_FOUND if the library lacks the function.
int gpu_nvml_start(const gpu_api *api);
int gpu_nvml_own_version(const gpu_api *api, gpu_nvml_text *version);
int gpu_nvml_kernel_version(const gpu_api *api, gpu_nvml_text *version);
int gpu_nvml_find_uuid(const gpu_api *api, const char *uuid, gpu_handle *device);
int gpu_nvml_find_pci(const gpu_api *api, const char *pci, gpu_handle *device);
// gpu_nvml_find_parent fails unless the device is a MIG instance.
int gpu_nvml_find_parent(const gpu_api *api, gpu_handle device, gpu_handle *parent);
int gpu_nvml_read_memory(const gpu_api *api, gpu_handle device, gpu_nvml_memory *memory);
int gpu_nvml_read_errors(const gpu_api *api, gpu_handle device, int period, unsigned long long *count);
int gpu_nvml_read_rows(const gpu_api *api, gpu_handle device, gpu_nvml_rows *rows);
int gpu_nvml_read_throttling(const gpu_api *api, gpu_handle device, unsigned long long *reasons);

#endif
