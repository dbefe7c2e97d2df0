//go:build cgo && cuda

// cuFFT is loaded at run time, so that this builds with no toolkit. With one, include cufft.h and link as usual.

#include "fft.h"

#include <dlfcn.h>

enum { CUFFT_R2C = 0x2a };

static int (*cufftCreate)(int *plan);
static int (*cufftSetAutoAllocation)(int plan, int allocate);
static int (*cufftMakePlan1d)(int plan, int length, int type, int batch, size_t *workspace_bytes);
static int (*cufftSetStream)(int plan, uintptr_t stream);
static int (*cufftSetWorkArea)(int plan, uint64_t workspace);
static int (*cufftExecR2C)(int plan, uint64_t in, uint64_t out);
static int (*cufftDestroy)(int plan);

#define FIND(name)                           \
  do {                                       \
    *(void **)&name = dlsym(library, #name); \
    if (!name) return dlerror();             \
  } while (0)

const char *fft_load(const char *file) {
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  FIND(cufftCreate);
  FIND(cufftSetAutoAllocation);
  FIND(cufftMakePlan1d);
  FIND(cufftSetStream);
  FIND(cufftSetWorkArea);
  FIND(cufftExecR2C);
  FIND(cufftDestroy);
  return NULL;
}

int fft_plan(int *plan, int length, int rows, size_t *workspace_bytes) {
  int result = cufftCreate(plan);
  if (result != 0) return result;
  result = cufftSetAutoAllocation(*plan, 0);
  if (result == 0) result = cufftMakePlan1d(*plan, length, CUFFT_R2C, rows, workspace_bytes);
  if (result != 0) cufftDestroy(*plan);
  return result;
}

int fft_enqueue(int plan, uintptr_t stream, uint64_t signals, uint64_t spectra, uint64_t workspace) {
  int result = cufftSetStream(plan, stream);
  if (result == 0) result = cufftSetWorkArea(plan, workspace);
  if (result == 0) result = cufftExecR2C(plan, signals, spectra);
  return result;
}

int fft_destroy(int plan) { return cufftDestroy(plan); }
