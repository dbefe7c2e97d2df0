// What the watcher needs of CUPTI's callback interface, and the driver's calls that can
// make the host wait.
#ifndef REPRISE_GPU_CUPTI_ABI_H
#define REPRISE_GPU_CUPTI_ABI_H

#include "api.h"

enum {
  GPU_CUPTI_DRIVER_DOMAIN = 1,
  GPU_CUPTI_ENTER = 0,
  GPU_CUPTI_INVALID_PARAMETER = 1,
  GPU_CUPTI_TAKEN = 39,
  // The ids from this one on came after CUDA 12, whose CUPTI refuses them.
  GPU_CUPTI_FIRST_NEW_ID = 784,
};

// The start of CUpti_CallbackData.
typedef struct {
  int site;
  const char *name;
  const void *params;
} gpu_callback_data;

// The first parameters of a linear copy.
typedef struct {
  gpu_addr dst, src;
  size_t size;
} gpu_copy_1d;

// One end of a strided copy.
typedef struct {
  int type;
  gpu_addr host, device;
} gpu_copy_end;

// CUDA_MEMCPY2D.
typedef struct {
  struct {
    size_t origin[2];
    gpu_copy_end end;
    size_t layout[2];
  } src, dst;
  size_t extent[2];
} gpu_copy_2d;

// CUDA_MEMCPY3D.
typedef struct {
  struct {
    size_t origin[4];
    gpu_copy_end end;
    size_t layout[4];
  } src, dst;
  size_t extent[3];
} gpu_copy_3d;

// X(name, callback id, rule). The rule is the function of watch.c that says whether a call waits.
#define GPU_WAITING_CALLS(X)                          \
  X(cuCtxSynchronize, 17, always)                     \
  X(cuCtxSynchronize_v2, 800, always)                 \
  X(cuStreamSynchronize, 126, always)                 \
  X(cuStreamSynchronize_ptsz, 440, always)            \
  X(cuEventSynchronize, 121, always)                  \
  X(cuMemFree_v2, 245, unless_null)                   \
  X(cuMemFreeHost, 38, unless_null)                   \
  X(cuMemHostUnregister, 302, unless_null)            \
  X(cuArrayDestroy, 89, unless_null)                  \
  X(cuMipmappedArrayDestroy, 349, unless_null)        \
  X(cuMemcpyHtoD_v2, 276, always)                     \
  X(cuMemcpyHtoD_v2_ptds, 397, always)                \
  X(cuMemcpyDtoH_v2, 278, always)                     \
  X(cuMemcpyDtoH_v2_ptds, 398, always)                \
  X(cuMemcpyHtoA_v2, 292, always)                     \
  X(cuMemcpyHtoA_v2_ptds, 402, always)                \
  X(cuMemcpyAtoH_v2, 282, always)                     \
  X(cuMemcpyAtoH_v2_ptds, 403, always)                \
  X(cuMemcpy, 305, with_host_1d)                      \
  X(cuMemcpy_ptds, 408, with_host_1d)                 \
  X(cuMemcpy2D_v2, 287, with_host_2d)                 \
  X(cuMemcpy2D_v2_ptds, 405, with_host_2d)            \
  X(cuMemcpy2DUnaligned_v2, 288, with_host_2d)        \
  X(cuMemcpy2DUnaligned_v2_ptds, 406, with_host_2d)   \
  X(cuMemcpy3D_v2, 290, with_host_3d)                 \
  X(cuMemcpy3D_v2_ptds, 407, with_host_3d)            \
  X(cuMemcpyAsync, 306, to_pageable_1d)               \
  X(cuMemcpyAsync_ptsz, 418, to_pageable_1d)          \
  X(cuMemcpyDtoHAsync_v2, 279, to_pageable_1d)        \
  X(cuMemcpyDtoHAsync_v2_ptsz, 422, to_pageable_1d)   \
  X(cuMemcpy2DAsync_v2, 289, to_pageable_2d)          \
  X(cuMemcpy2DAsync_v2_ptsz, 424, to_pageable_2d)     \
  X(cuMemcpy3DAsync_v2, 291, to_pageable_3d)          \
  X(cuMemcpy3DAsync_v2_ptsz, 425, to_pageable_3d)

#endif
