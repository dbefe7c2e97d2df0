#include "reprise.h"

using namespace reprise;

__device__ inline float op0(float x) { return -x; }

extern "C" __global__ void reprise_fused(View t0, i64 n) {
  start_next();
#pragma unroll 1
  for (i64 i = thread_index(); i < n / 1; i += thread_count()) {
    await_inputs();
    const auto in0 = ((Pack<2, 1>*)t0.data)[t0.offset(i)];
    Pack<2, 1> out0;
#pragma unroll
    for (int j = 0; j < 1; j++) {
      const float v0 = in0.get(j);
      const float v1 = rounded<2>(op0(v0));
      out0.set(j, v1);
    }
    ((Pack<2, 1>*)t0.data)[t0.offset(i)] = out0;
  }
}
