// Kernels whose code limits how they can be launched.

extern "C" __global__ void __launch_bounds__(64) copy_64(float* out, const float* x) {
  if (threadIdx.x == 0) *out = *x;
}

// The result is 1 for each word of the static array, and 2 for each of the dynamic one.
extern "C" __global__ void sum_through_shared(float* out, int words) {
  constexpr int fixed_words = 4096;
  __shared__ float fixed[fixed_words];
  extern __shared__ float sized[];
  for (int i = threadIdx.x; i < fixed_words; i += blockDim.x) fixed[i] = 1;
  for (int i = threadIdx.x; i < words; i += blockDim.x) sized[i] = 2;
  __syncthreads();
  if (threadIdx.x != 0) return;

  float sum = 0;
  for (int i = 0; i < fixed_words; i++) sum += fixed[i];
  for (int i = 0; i < words; i++) sum += sized[i];
  *out = sum;
}
