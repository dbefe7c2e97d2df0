#include "reprise.h"

using namespace reprise;

__device__ inline float op0(float x, float y, float a) { return add(mul(a, x), y); }
__device__ inline float op1(float x) { return -x; }

extern "C" __global__ void reprise_fused(Pack<1, 1>* t0, Pack<1, 1>* t1, Pack<1, 1>* t2, float v2, float v5, i64 n) {
  start_next();
#pragma unroll 1
  for (i64 i = thread_index(); i < n / 1; i += thread_count()) {
    await_inputs();
    const auto in0 = t0[i];
    const auto in1 = t1[i];
    Pack<1, 1> out2;
#pragma unroll
    for (int j = 0; j < 1; j++) {
      const float v0 = in0.get(j);
      const float v1 = in1.get(j);
      const float v3 = rounded<1>(op0(v0, v1, v2));
      const float v4 = rounded<1>(op1(v3));
      const float v6 = rounded<1>(op0(v4, v1, v5));
      out2.set(j, v6);
    }
    t2[i] = out2;
  }
}
