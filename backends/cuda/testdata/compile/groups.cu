#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda.h>
#include <cuda_runtime.h>

namespace cg = cooperative_groups;

__global__ void sum(float* out, const float* x) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const float total = cg::reduce(warp, x[warp.thread_rank()], cg::plus<float>());
  if (warp.thread_rank() == 0) *out = total;
}
