// Matrix products, by cuBLASLt or by hipBLAS. The caller has made the context current.
#ifndef REPRISE_GPU_BLAS_H
#define REPRISE_GPU_BLAS_H

#include <stdbool.h>

#include "api.h"

typedef struct {
  gpu_api api;
  gpu_handle handle;
} gpu_blas;

typedef struct {
  int transposed, stride;
  uint32_t alignment;
} gpu_matrix;

// c = a × b, in the libraries' column-major terms. c is m×n, and contiguous.
typedef struct {
  int type, m, n, k;
  bool tf32;
  gpu_matrix a, b, c;
  gpu_lt_choice choice;  // which gpu_blas_plan fills in; for hipBLAS, only its workspace
} gpu_product;

typedef struct {
  gpu_addr a, b, c, workspace;
} gpu_operands;

gpu_status gpu_blas_open(gpu_blas *blas);
gpu_status gpu_blas_close(const gpu_blas *blas);
gpu_status gpu_blas_plan(const gpu_blas *blas, gpu_product *p);
// Calls must not overlap, since hipBLAS keeps the stream and the workspace in its handle.
gpu_status gpu_blas_multiply(const gpu_blas *blas, const gpu_product *p, gpu_operands at, gpu_handle stream);

#endif
