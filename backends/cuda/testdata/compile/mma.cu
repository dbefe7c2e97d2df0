#include <mma.h>

using namespace nvcuda;

// Multiplies two matrices that are filled with x[1].
extern "C" __global__ void product(float* out, const float* x) {
  __shared__ __align__(32) float result[16 * 16];
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(a, __float2half(x[1]));
  wmma::fill_fragment(b, __float2half(x[1]));
  wmma::fill_fragment(c, 0.0f);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(result, c, 16, wmma::mem_row_major);
  __syncwarp();
  if (threadIdx.x == 0) *out = result[17];
}
