// Kernels that take their arguments in each of the less usual ways.
#include "reprise.h"

struct Term {
  short weight;
  const float* x;
};

struct alignas(16) Scales {
  float of[4];
};

// Each kind of padding is here: between fields, before a struct, and at the end.
struct Job {
  signed char sign;
  Term terms[2];
  Scales scales;
  float* out;
  double bias;
  unsigned char last;
};

extern "C" __global__ void run_job(int first, Job job, bool flag, float2 z, reprise::Asserts asserts) {
  const int i = threadIdx.x;
  REPRISE_ASSERT(asserts, flag, "the flag is not set");
  float sum = 0;
  for (const Term& term : job.terms) sum += term.x ? term.weight * term.x[i] : 0;
  job.out[i] = job.sign * sum * job.scales.of[i] + job.bias + job.last + first + z.x - z.y;
}

extern "C" __global__ void add_if_given(float* out, const float* x, const float* bias) {
  out[threadIdx.x] = x[threadIdx.x] + (bias ? bias[threadIdx.x] : 0);
}

// Each output is the sum of the inputs so far.
extern "C" __global__ void running_sums(float* const* outs, const float* const* xs, int count) {
  float sum = 0;
  for (int i = 0; i < count; i++) {
    if (xs[i]) sum += xs[i][threadIdx.x];
    outs[i][threadIdx.x] = sum;
  }
}

extern "C" __global__ void note_addresses(const float** notes, const float* x, const float* y) {
  notes[0] = x;
  notes[1] = y;
}

extern "C" __global__ void multiply_noted(float* out, const float* const* notes) {
  out[threadIdx.x] = notes[0][threadIdx.x] * notes[1][threadIdx.x];
}

__constant__ float coefficients[2];
__device__ float total[1];

// One thread does all the work, so that the total needs no atomics.
extern "C" __global__ void apply_coefficients(float* out, const float* x, int n) {
  for (int i = 0; i < n; i++) {
    out[i] = coefficients[0] * x[i] + coefficients[1];
    total[0] += out[i];
  }
}
