// CuPy compiles a function that has no __device__, and nvcc a 128-bit integer.
float triple(float x) { return 3 * x; }

namespace {

__global__ void lenient(float* out, const float* x) {
  const __int128 wide = (__int128)(int)x[1] << 64;
  if (threadIdx.x == 0) *out = triple((int)(wide >> 64));
}

}  // namespace
