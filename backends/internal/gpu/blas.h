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
  int64_t batch_stride;  // in elements
  uint32_t alignment;    // of every batch's address
} gpu_matrix;

// c = a × b for each batch, in the libraries' column-major terms. c is m×n, and contiguous.
// Only a product of several batches calls lt_layout_set or blas_multiply_batches, which may be missing.
typedef struct {
  int type, m, n, k;
  int32_t batches;
  bool tf32;
  bool bias;  // adds a vector of m elements to every column of c; for cuBLASLt only
  uint32_t bias_alignment;
  gpu_matrix a, b, c;
  gpu_lt_choice choice;  // which gpu_blas_plan fills in; for hipBLAS, only its workspace
} gpu_product;

typedef struct {
  gpu_addr a, b, c, bias, workspace;
} gpu_operands;

gpu_status gpu_blas_open(gpu_blas *blas);
gpu_status gpu_blas_close(const gpu_blas *blas);
gpu_status gpu_blas_plan(const gpu_blas *blas, gpu_product *p);
// Calls must not overlap, since hipBLAS keeps the stream and the workspace in its handle.
gpu_status gpu_blas_multiply(const gpu_blas *blas, const gpu_product *p, gpu_operands at, gpu_handle stream);

#endif
