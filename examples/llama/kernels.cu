// Each kernel has a Go twin in kernels.go. A cursor is a token and its position.
#include "reprise.h"

using namespace reprise;

enum { Threads = 128 };

#define KERNEL extern "C" __global__ void
#define SHARE(i, n) for (int i = threadIdx.x; i < (n); i += Threads)

__device__ float block_sum(float v) {
  return block_reduce<Threads>(v, [](float a, float b) { return a + b; });
}

// RMS normalisation, in one block.
KERNEL llama_normalize(float* out, View weight, const float* x, float epsilon) {
  const int n = weight.shape[0];
  float squares = 0;
  SHARE(i, n) squares += x[i] * x[i];
  const float scale = 1 / sqrtf(block_sum(squares) / n + epsilon);
  SHARE(i, n) out[i] = x[i] * scale * weight.get(i);
}

// A matrix by a vector, a row to a block.
KERNEL llama_project(float* out, View weight, const float* x) {
  const i64 n = weight.shape[1];
  float sum = 0;
  SHARE(i, n) sum += weight.get(blockIdx.x * n + i) * x[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// Rotates q in place, and puts the rotated k, and v, in the cache. A head to a block.
KERNEL llama_rotate(float* q, float* keys, float* values, const float* k, const float* v, const float* frequencies,
                    const int* cursor, int kv_heads, int width) {
  const i64 row = (i64)cursor[1] * kv_heads * width;
  SHARE(i, width / 2) {
    const float angle = cursor[1] * frequencies[i], c = cosf(angle), s = sinf(angle);
    const int a = blockIdx.x * width + i, b = a + width / 2;
    const float qa = q[a], qb = q[b];
    q[a] = qa * c - qb * s;
    q[b] = qb * c + qa * s;
    if (blockIdx.x < kv_heads) {
      keys[row + a] = k[a] * c - k[b] * s;
      keys[row + b] = k[b] * c + k[a] * s;
      values[row + a] = v[a];
      values[row + b] = v[b];
    }
  }
}

// Attends to the positions up to the cursor's. A head to a block.
KERNEL llama_attend(float* out, float* scores, const float* q, const float* keys, const float* values, const int* cursor,
                    int kv_heads, int width, int positions) {
  const int head = blockIdx.x, seen = cursor[1] + 1;
  const i64 row = kv_heads * width, column = head / (gridDim.x / kv_heads) * width;
  scores += (i64)head * positions;

  float peak = -3.4e38f;
  SHARE(t, seen) {
    float dot = 0;
    for (int i = 0; i < width; i++) dot += q[head * width + i] * keys[t * row + column + i];
    scores[t] = dot / sqrtf(width);
    peak = fmaxf(peak, scores[t]);
  }
  peak = block_reduce<Threads>(peak, [](float a, float b) { return fmaxf(a, b); });

  float total = 0;
  SHARE(t, seen) total += scores[t] = expf(scores[t] - peak);
  total = block_sum(total);

  SHARE(i, width) {
    float sum = 0;
    for (int t = 0; t < seen; t++) sum += scores[t] * values[t * row + column + i];
    out[head * width + i] = sum / total;
  }
}

// Moves on to the prompt's next token or, past its end, to the model's choice.
KERNEL llama_advance(int* next, const int* cursor, const i64* best, const int* prompt, int prompt_length) {
  if (threadIdx.x > 0) return;
  const int position = cursor[1] + 1;
  next[0] = position < prompt_length ? prompt[position] : (int)*best;
  next[1] = position;
}
