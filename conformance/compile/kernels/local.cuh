#pragma once

__device__ inline float local() { return 100; }
