#include <cuda_bf16.h>
#include <cuda_fp16.h>

// The two types round 257 differently.
extern "C" __global__ void halves(float* out, const float* x) {
  const float value = 256 + x[0];
  if (threadIdx.x == 0) *out = __half2float(__float2half(value)) + __bfloat162float(__float2bfloat16(value));
}
