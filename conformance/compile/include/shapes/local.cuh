// This has the name of a header in another folder.
#pragma once

__device__ inline float times(float a, float b) { return a * b; }
