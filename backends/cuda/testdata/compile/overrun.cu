extern "C" __global__ void overrun(float* out, const float* x) {
  const float value = x[0];
  out[1LL << 38] = value;
}
