// Uses what nvcc declares with no #include.
extern "C" __global__ void unasked(float* out, const float* x) { *out = fminf(INFINITY, (uint8_t)(int32_t)*x); }
