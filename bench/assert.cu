// One kernel, with an assertion and without.
#include "reprise.h"

using namespace reprise;

extern "C" __global__ void plain(float* out, const float* x, int n) {
  const int i = thread_index();
  if (i < n) out[i] = x[i] >= 0 ? 0.5f * x[i] + 1 : 0;
}

extern "C" __global__ void asserting(float* out, const float* x, int n, Asserts asserts) {
  const int i = thread_index();
  if (i < n) out[i] = REPRISE_ASSERT(asserts, x[i] >= 0, "x is negative") ? 0.5f * x[i] + 1 : 0;
}

// late fails once the host raises the flag, and ends.
extern "C" __global__ void late(volatile int* flag, Asserts asserts) {
  for (int reads = 0; *flag == 0 && reads < 1 << 26; reads++) {
  }
  (void)REPRISE_ASSERT(asserts, *flag == 0, "the flag is up");
}
