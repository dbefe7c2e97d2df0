#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <stdint.h>

template <class T>
__global__ void widen(float* out, const T* x, uint8_t n) {
  if (threadIdx.x < n) out[threadIdx.x] = __half2float(x[threadIdx.x]);
}
