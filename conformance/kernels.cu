// The kernels of every group but ops.
#include "reprise.h"

using namespace reprise;

#define EACH(i, n) for (i64 i = thread_index(); i < (n); i += thread_count())

extern "C" __global__ void conformance_affine(View out, View x, View y, float a, float b, float c, i64 n) {
  EACH(i, n) out.set(i, a * x.get(i) + b * y.get(i) + c);
}

extern "C" __global__ void conformance_product(View out, View x, View y, i64 n) {
  EACH(i, n) out.set(i, x.get(i) * y.get(i));
}

struct alignas(16) Four {
  float v[4];
};

extern "C" __global__ void conformance_wide_double(Four* out, const Four* x, i64 fours) {
  EACH(i, fours) {
    Four f = x[i];
    for (float& v : f.v) v *= 2;
    out[i] = f;
  }
}

// The stall gives up after about a minute of reads across the bus, so that a host that has crashed
// or deadlocked cannot leave the GPU spinning.
extern "C" __global__ void conformance_stall(volatile int* flag) {
  for (int reads = 0; *flag == 0 && reads < 1 << 26; reads++) {
#ifdef __AMDGCN__
    __builtin_amdgcn_s_sleep(1);
#endif
  }
}

extern "C" __global__ void conformance_fault(float* out) { out[1LL << 44] = 1; }

// A thread whose assertion fails must still reach the barrier.
extern "C" __global__ void conformance_non_negative(float* out, const float* x, i64 n, Asserts asserts) {
  const i64 i = thread_index();
  const bool ok = i < n && REPRISE_ASSERT(asserts, x[i] >= 0, "x is negative");
  __syncthreads();
  if (i < n) out[i] = ok ? x[i] : 0;
}
