// Declares for itself what a run-time compiler lacks.
typedef int int32_t;
#undef INFINITY
constexpr float INFINITY = 1000;

extern "C" __global__ void own(float* out, const float* x) { *out = INFINITY + (int32_t)*x; }
