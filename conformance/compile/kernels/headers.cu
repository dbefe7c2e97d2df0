// Reaches its headers in each way that there is.
#include "local.cuh"

#include <shapes/square.cuh>

#include "../include/shapes/square.cuh"

extern "C" __global__ void headers(float* out, const float* x) { *out = square(*x) + local(); }
