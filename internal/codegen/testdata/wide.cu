#include "reprise.h"

using namespace reprise;

__device__ inline float op0(float x, float y, float a) { return add(mul(a, x), y); }
__device__ inline float op1(float x) { return -x; }

extern "C" __global__ void reprise_fused(Pack<3, 4>* t0, Pack<3, 1>* t1, Pack<3, 4>* t2, float v2, float v5, i64 n) {
  start_next();
#pragma unroll 1
  for (i64 i = thread_index(); i < n / 4; i += thread_count()) {
    await_inputs();
    const auto in0 = t0[i];
    const auto in1 = t1[0];
    Pack<3, 4> out2;
#pragma unroll
    for (int j = 0; j < 4; j++) {
      const float v0 = in0.get(j);
      const float v1 = in1.get(0);
      const float v3 = rounded<3>(op0(v0, v1, v2));
      const float v4 = rounded<3>(op1(v3));
      const float v6 = rounded<3>(op0(v4, v1, v5));
      out2.set(j, v6);
    }
    t2[i] = out2;
  }
}
