// chain_link is one small kernel of a chain.
extern "C" __global__ void chain_link(float* out, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] + 1;
}
