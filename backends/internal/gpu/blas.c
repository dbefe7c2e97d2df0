//go:build cgo && (cuda || rocm)

#include "blas.h"

#include "signals.h"
#include "watch.h"

#define CALL(name, ...) GPU_CALL(&blas->api, name, __VA_ARGS__)
#define TRY(name, ...) GPU_TRY(&blas->api, name, __VA_ARGS__)
#define HIP GPU_HAS(&blas->api, blas_create)

// What both vendors advise for their largest GPUs.
static const uint64_t max_workspace = 32 << 20;
static const float one = 1, zero = 0;

gpu_status gpu_blas_open(gpu_blas *blas) {
  KEEP_SIGNALS();
  OWN_CALLS();
  if (!HIP) return CALL(lt_create, &blas->handle);
  TRY(blas_create, &blas->handle);
  // Atomics would make the bits vary. The handle's own workspace is freed now, and not in a capture.
  gpu_status status = CALL(blas_atomics, blas->handle, GPU_HIP_NO_ATOMICS);
  if (!status.code) status = CALL(blas_workspace, blas->handle, 0, 0);
  if (status.code) gpu_blas_close(blas);
  return status;
}

gpu_status gpu_blas_close(const gpu_blas *blas) {
  OWN_CALLS();
  return HIP ? CALL(blas_destroy, blas->handle) : CALL(lt_destroy, blas->handle);
}

// cuBLASLt's account of a product. It is only host memory, and is made for each call, so that a
// plan holds nothing that needs releasing.
typedef struct {
  const gpu_blas *blas;
  gpu_handle operation, a, b, c, preference;
} descriptors;

static void discard(const descriptors *d) {
  const gpu_blas *blas = d->blas;
  if (d->operation) (void)CALL(lt_operation_destroy, d->operation);
  if (d->a) (void)CALL(lt_layout_destroy, d->a);
  if (d->b) (void)CALL(lt_layout_destroy, d->b);
  if (d->c) (void)CALL(lt_layout_destroy, d->c);
  if (d->preference) (void)CALL(lt_preference_destroy, d->preference);
}

static gpu_status describe_batches(const gpu_blas *blas, gpu_handle layout, int32_t count, int64_t stride) {
  TRY(lt_layout_set, layout, GPU_LT_BATCH_COUNT, &count, sizeof count);
  return CALL(lt_layout_set, layout, GPU_LT_BATCH_STRIDE, &stride, sizeof stride);
}

// An epilogue is what cuBLASLt does to each sum before storing it. By default the bias has the result's type, and
// all batches share it.
static gpu_status describe_bias(const gpu_blas *blas, gpu_handle operation, gpu_addr bias) {
  const uint32_t epilogue = GPU_LT_EPILOGUE_BIAS;
  TRY(lt_operation_set, operation, GPU_LT_EPILOGUE, &epilogue, sizeof epilogue);
  return CALL(lt_operation_set, operation, GPU_LT_BIAS_POINTER, &bias, sizeof bias);
}

static gpu_status describe(descriptors *d, const gpu_product *p, gpu_addr bias) {
  const gpu_blas *blas = d->blas;
  TRY(lt_operation_create, &d->operation, p->tf32 ? GPU_LT_COMPUTE_TF32 : GPU_LT_COMPUTE_F32, GPU_BLAS_F32);
  TRY(lt_operation_set, d->operation, GPU_LT_TRANSPOSE_A, &p->a.transposed, sizeof(int));
  TRY(lt_operation_set, d->operation, GPU_LT_TRANSPOSE_B, &p->b.transposed, sizeof(int));
  TRY(lt_layout_create, &d->a, p->type, p->a.transposed ? p->k : p->m, p->a.transposed ? p->m : p->k, p->a.stride);
  TRY(lt_layout_create, &d->b, p->type, p->b.transposed ? p->n : p->k, p->b.transposed ? p->k : p->n, p->b.stride);
  TRY(lt_layout_create, &d->c, p->type, p->m, p->n, p->c.stride);

  gpu_status status = p->bias ? describe_bias(blas, d->operation, bias) : GPU_OK;
  if (p->batches == 1) return status;
  // Every layout must have the same count, even that of a matrix which is repeated.
  if (!status.code) status = describe_batches(blas, d->a, p->batches, p->a.batch_stride);
  if (!status.code) status = describe_batches(blas, d->b, p->batches, p->b.batch_stride);
  if (!status.code) status = describe_batches(blas, d->c, p->batches, p->c.batch_stride);
  return status;
}

// DESCRIBE declares d, until the function returns.
#define DESCRIBE(p, bias)                                     \
  __attribute__((cleanup(discard))) descriptors d = {blas};   \
  gpu_status described_ = describe(&d, p, bias);              \
  if (described_.code) return described_

gpu_status gpu_blas_plan(const gpu_blas *blas, gpu_product *p) {
  OWN_CALLS();
  if (HIP) {
    p->choice.workspace = max_workspace;
    return GPU_OK;
  }
  // The heuristic takes the bias's alignment from its address, which it does not read. The alignment itself is an
  // address that has no more than that.
  DESCRIBE(p, p->bias_alignment);
  TRY(lt_preference_create, &d.preference);
  TRY(lt_preference_set, d.preference, GPU_LT_MAX_WORKSPACE, &max_workspace, sizeof max_workspace);
  // The other ways to split a sum round its parts to the result's type.
  const uint32_t reductions = GPU_LT_REDUCE_IN_COMPUTE_TYPE;
  TRY(lt_preference_set, d.preference, GPU_LT_REDUCTIONS, &reductions, sizeof reductions);
  const uint32_t alignments[] = {p->a.alignment, p->b.alignment, p->c.alignment, p->c.alignment};
  for (int i = 0; i < 4; i++) TRY(lt_preference_set, d.preference, GPU_LT_ALIGNMENT_A + i, &alignments[i], sizeof *alignments);

  int found = 0;
  TRY(lt_choose, blas->handle, d.operation, d.a, d.b, d.c, d.c, d.preference, 1, &p->choice, &found);
  return (gpu_status){found ? p->choice.state : GPU_LT_NOT_SUPPORTED, GPU_lt_choose};
}

static gpu_status multiply_on_hip(const gpu_blas *blas, const gpu_product *p, gpu_operands at) {
  TRY(blas_workspace, blas->handle, at.workspace, p->choice.workspace);
  const int order_a = GPU_HIP_AS_IS + p->a.transposed;
  const int order_b = GPU_HIP_AS_IS + p->b.transposed;
  if (p->batches == 1) {
    return CALL(blas_multiply, blas->handle, order_a, order_b, p->m, p->n, p->k, &one,
                at.a, p->type, p->a.stride,
                at.b, p->type, p->b.stride, &zero,
                at.c, p->type, p->c.stride, GPU_HIP_COMPUTE_F32, GPU_HIP_DEFAULT_GEMM);
  }
  return CALL(blas_multiply_batches, blas->handle, order_a, order_b, p->m, p->n, p->k, &one,
              at.a, p->type, p->a.stride, p->a.batch_stride,
              at.b, p->type, p->b.stride, p->b.batch_stride, &zero,
              at.c, p->type, p->c.stride, p->c.batch_stride, p->batches, GPU_HIP_COMPUTE_F32, GPU_HIP_DEFAULT_GEMM);
}

gpu_status gpu_blas_multiply(const gpu_blas *blas, const gpu_product *p, gpu_operands at, gpu_handle stream) {
  OWN_CALLS();
  if (HIP) {
    TRY(blas_stream, blas->handle, stream);
    gpu_status multiplied = multiply_on_hip(blas, p, at);
    // rocBLAS looks at the handle's old stream when it is given a new one, and by then this one may be destroyed.
    gpu_status forgotten = CALL(blas_stream, blas->handle, 0);
    return multiplied.code ? multiplied : forgotten;
  }
  DESCRIBE(p, at.bias);
  return CALL(lt_multiply, blas->handle, d.operation, &one, at.a, d.a, at.b, d.b, &zero, at.c, d.c, at.c, d.c,
              &p->choice.algorithm, at.workspace, p->choice.workspace, stream);
}
