// NVML in miniature, for tests beside fake.c. It lists that file's two GPUs in the opposite order. CUDA's device 0 is
// sound and idle, and its device 1 is worn out and hot.
//
//   -DOLD              has only the older name for the reasons for throttling, and no remapped rows
//   FAKE_NVML=mismatch in the environment, fails to start
//   FAKE_NVML=mig      makes CUDA's device 1 a MIG instance
//   FAKE_NVML=lost     has CUDA's device 0 fall off the bus, which also fails every search by UUID
//   FAKE_NVML=consumer supports neither ECC nor remapped rows
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNINITIALIZED = 1, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, LOST = 15, MISMATCH = 18 };
enum { WORN = 1, SOUND, INSTANCE };  // the handles
typedef unsigned long long count;

static bool started;

static bool is(const char *mode) { return !strcmp(getenv("FAKE_NVML") ?: "", mode); }

static int found(uintptr_t *device, uintptr_t handle) {
  *device = handle;
  return started ? 0 : UNINITIALIZED;
}

int nvmlInit_v2(void) {
  started = !is("mismatch");
  return started ? 0 : MISMATCH;
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.178.04") < 0; }
int nvmlSystemGetNVMLVersion(char *text, unsigned size) { return snprintf(text, size, "13.580.178.04") < 0; }

int nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *device) {
  if (is("lost")) return LOST;
  if (!strcmp(uuid, "GPU-61616161-6161-6161-6161-616161616161")) return found(device, SOUND);
  if (strcmp(uuid + 4, "62626262-6262-6262-6262-626262626262")) return NOT_FOUND;
  if (strncmp(uuid, is("mig") ? "MIG-" : "GPU-", 4)) return NOT_FOUND;
  return found(device, is("mig") ? INSTANCE : WORN);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *pci, uintptr_t *device) {
  if (!strcmp(pci, "0000:01:00.0")) return found(device, WORN);
  return is("lost") ? LOST : found(device, SOUND);
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(uintptr_t device, uintptr_t *parent) {
  return device == INSTANCE ? found(parent, WORN) : INVALID;
}

int nvmlDeviceGetMemoryInfo(uintptr_t device, count memory[3]) {
  memory[1] = (count)device << 20;
  return 0;
}

int nvmlDeviceGetTotalEccErrors(uintptr_t device, int uncorrected, int aggregate, count *errors) {
  if (device == INSTANCE || !uncorrected) return INVALID;
  if (is("consumer")) return NOT_SUPPORTED;
  *errors = device == SOUND ? 0 : aggregate ? 7 : 2;
  return 0;
}

#ifdef OLD
#define nvmlDeviceGetCurrentClocksEventReasons nvmlDeviceGetCurrentClocksThrottleReasons
#else
int nvmlDeviceGetRemappedRows(uintptr_t device, unsigned *correctable, unsigned *uncorrectable, unsigned *pending,
                              unsigned *failed) {
  if (is("consumer") || (is("mig") && device != SOUND)) return NOT_SUPPORTED;
  *correctable = device == WORN ? 3 : 0;
  *uncorrectable = device == WORN ? 4 : 0;
  *pending = device == WORN;
  *failed = 0;
  return 0;
}
#endif

int nvmlDeviceGetCurrentClocksEventReasons(uintptr_t device, count *reasons) {
  if (device == INSTANCE) return INVALID;
  *reasons = device == SOUND ? 0x1 : 0x4 | 0x40 | 0x1000;
  return 0;
}
