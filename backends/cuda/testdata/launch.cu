// Kernels for launch_test.go.
#include <cooperative_groups.h>

#include "reprise.h"

namespace cg = cooperative_groups;

// Each block takes the value that its neighbour has left.
extern "C" __global__ void rotate(float* out, const float* x, float* left) {
  left[blockIdx.x] = x[0] + blockIdx.x;
  cg::this_grid().sync();
  out[blockIdx.x] = left[(blockIdx.x + 1) % gridDim.x];
}

// The same within a cluster, through its blocks' shared memory.
extern "C" __global__ void rotate_in_cluster(float* out, const float* x, float*) {
#if __CUDA_ARCH__ >= 900
  __shared__ float left;
  const cg::cluster_group cluster = cg::this_cluster();
  left = x[0] + blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&left, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
#endif
}

extern "C" __global__ void sum_float4(float* out, int first, float4 v) { *out = first + v.x + v.y + v.z + v.w; }

__constant__ float table[1024];

extern "C" __global__ void read_table(float* out) {
  reprise::start_next();
  const float value = table[threadIdx.x];
  reprise::await_inputs();
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
