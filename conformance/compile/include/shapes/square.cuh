#pragma once

#include "../offset.cuh"
#include "local.cuh"

__device__ inline float square(float x) { return times(x, x) + offset; }
