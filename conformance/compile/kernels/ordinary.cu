// Begins as a file that was written for nvcc does.
#include <assert.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>

struct Pair {
  std::uint8_t small;
  int64_t large;
};

static_assert(offsetof(Pair, large) == 8 && sizeof(uint16_t) * CHAR_BIT == 16 && sizeof(std::size_t) == 8, "");
static_assert(INT32_MAX == INT_MAX && UINT64_MAX + 1 == 0 && 1 + FLT_EPSILON > 1 && 1 + FLT_EPSILON / 2 == 1, "");

extern "C" __global__ void ordinary(float* out, const float* x) {
  assert(out != NULL);
  constexpr float lowest = -INFINITY;
  *out = std::sqrt(fmaxf(lowest, *x)) + (lowest < -FLT_MAX) + std::isnan(*x + NAN);
}
