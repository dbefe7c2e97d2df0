// None of these kernels is extern "C".
__global__ void twice(float* out, const float* x) { *out = 2 * *x; }

namespace outer {
namespace inner {

__global__ void twice(float* out, const float* x) { *out = -2 * *x; }

}  // namespace inner

template <class T, int Factor>
__global__ void scale(float* out, const float* x) {
  *out = (T)*x * Factor;
}

}  // namespace outer
