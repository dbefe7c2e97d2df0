// SCALE and OFFSET come from the host.
extern "C" __global__ void settings(float* out, const float* x) { *out = SCALE(*x) + OFFSET; }

extern "C" __global__ void standard(float* out, const float*) { *out = __cplusplus / 100; }
