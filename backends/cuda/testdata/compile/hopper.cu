// Only sm_90a has this instruction.
extern "C" __global__ void hopper(float* out, const float* x) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  if (threadIdx.x == 0) *out = x[0] + 1;
}
