// Kernels whose blocks work together.

// Each block leaves a value, waits for all the others, and takes its neighbour's.
extern "C" __global__ void pass_along(float* out, const float* x, volatile float* left, int* arrived) {
  if (threadIdx.x != 0) return;
  left[blockIdx.x] = x[0] + blockIdx.x;
  __threadfence();
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < (int)gridDim.x) {
  }
  __threadfence();
  out[blockIdx.x] = left[(blockIdx.x + 1) % gridDim.x];
}

// Each block adds its place within its cluster.
extern "C" __global__ void add_cluster_rank(float* out, const float* x) {
  unsigned rank = 0;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
#endif
  out[blockIdx.y * gridDim.x + blockIdx.x] = x[0] + rank;
}
