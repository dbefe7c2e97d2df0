// Each kernel has a Go twin in bodies.go. A block works on one sequence of the batch, and no sum
// depends on which, so a sequence gets the same bits in any batch.
//
// Each is started early, and fetches what no kernel of the step writes, its weights above all,
// before it waits for the kernel ahead.
#include "reprise.h"

using namespace reprise;

// kernels.go defines these for the model.
#ifndef WEIGHT_TYPE
#define WEIGHT_TYPE BFloat16
#define PACK 8   // weights to a load
#define HEAD 64  // a head's width
#endif

#define KERNEL extern "C" __global__ void
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

typedef Pack<WEIGHT_TYPE, PACK> Weights;
typedef Pack<Float32, PACK> Floats;

// A Cursor is where a sequence is. A negative token stands for the one that it chose last.
struct Cursor {
  int slot, position, token;
};

KERNEL llama_embed(float* x, const Pack<WEIGHT_TYPE, 1>* table, const Cursor* cursors, const int* chosen, int vocabulary, int width,
                   Asserts asserts) {
  start_next();
  await_inputs();
  const Cursor cursor = cursors[blockIdx.x];
  const int token = cursor.token < 0 ? chosen[cursor.slot] : cursor.token;
  const bool known = token >= 0 && token < vocabulary;
  if (threadIdx.x == 0) (void)REPRISE_ASSERT(asserts, token >= 0 && token < vocabulary, "the token is not in the vocabulary");
  for (int i = threadIdx.x; i < width; i += blockDim.x) x[(i64)blockIdx.x * width + i] = known ? table[(i64)token * width + i].get(0) : 0;
}

// Matrices by vectors. A block takes Rows rows, and its threads share out the columns.

enum { Rows = 8, MaxThreads = 512 };

// A Product is one element of a result. Only a block's first Rows threads can have one.
struct Product {
  bool present;
  i64 index;
  float value;
};

// multiply applies RMS normalisation to the vector first, if Normalize is set. The scale is the
// same for every column, so it is left until the end, and costs no pass of its own.
template <bool Normalize>
__device__ Product multiply(const Weights* matrix, const Floats* x, int rows, int columns, const Floats* gain, float epsilon) {
  start_next();
  // The sequences that need the same weights run together, and so find them in the cache.
  const int batch = gridDim.x / ((rows + Rows - 1) / Rows), sequence = blockIdx.x % batch, first = blockIdx.x / batch * Rows;
  const int packs = columns / PACK;
  Weights w[Rows];
  Floats g;
  auto fetch = [&](int at) {
    if (at >= packs) return;
    UNROLLED(r, Rows) w[r] = matrix[(i64)min(first + r, rows - 1) * packs + at];
    if (Normalize) g = gain[at];
  };
  fetch(threadIdx.x);
  await_inputs();

  float sums[Rows + 1] = {};  // the last is of the squares
  for (int at = threadIdx.x; at < packs; at += blockDim.x, fetch(at)) {
    const Floats v = x[(i64)sequence * packs + at];
    UNROLLED(i, PACK) {
      const float scaled = Normalize ? v.get(i) * g.get(i) : v.get(i);
      UNROLLED(r, Rows) sums[r] += w[r].get(i) * scaled;
      sums[Rows] += v.get(i) * v.get(i);
    }
  }

  __shared__ float partial[MaxThreads / 32][Rows + 1];
  UNROLLED(r, Rows + Normalize) {
    const float sum = lanes_sum<32>(sums[r]);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32][r] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= Rows) return {};
  float sum = 0, squares = 0;
  for (int part = 0; part < blockDim.x / 32; part++) {
    sum += partial[part][threadIdx.x];
    if (Normalize) squares += partial[part][Rows];
  }
  const int row = first + threadIdx.x;
  return {row < rows, (i64)sequence * rows + row, Normalize ? sum * rsqrtf(squares / columns + epsilon) : sum};
}

KERNEL llama_project(float* out, const Weights* matrix, const Floats* x, int rows, int columns, const Floats* gain, float epsilon) {
  const Product p = multiply<true>(matrix, x, rows, columns, gain, epsilon);
  if (p.present) out[p.index] = p.value;
}

// The matrix has each gate's row, and then the row that it gates.
KERNEL llama_gate(float* out, const Weights* matrix, const Floats* x, int rows, int columns, const Floats* gain, float epsilon) {
  const Product p = multiply<true>(matrix, x, rows, columns, gain, epsilon);
  __shared__ float values[Rows];
  if (p.present) values[threadIdx.x] = p.value;
  __syncthreads();
  if (p.present && threadIdx.x % 2 == 0) out[p.index / 2] = p.value / (1 + expf(-p.value)) * values[threadIdx.x + 1];
}

KERNEL llama_accumulate(float* out, const Weights* matrix, const Floats* x, int rows, int columns) {
  const Product p = multiply<false>(matrix, x, rows, columns, nullptr, 0);
  if (p.present) atomicAdd(out + p.index, p.value);  // only so as not to wait for a load
}

// Attention. A block takes a head. Each group of Lanes threads takes every Groups-th position,
// Depth of them at a time, and keeps a running softmax of its own.

enum {
  AttendThreads = 256,
  Lanes = HEAD % 8 == 0 ? 8 : HEAD % 4 == 0 ? 4 : 2,
  Groups = AttendThreads / Lanes,
  Share = HEAD / Lanes,
  Depth = Share <= 8 ? 4 : 1,
};

// A Part is one lane's share of a head.
struct alignas(Share % 4 == 0 ? 16 : 4) Part {
  float v[Share];
};

struct Softmax {
  float peak = -3e38f, total = 0;
  Part mix = {};

  __device__ void absorb(const Part& query, const Part& key, const Part& value, bool present) {
    float score = 0;
    UNROLLED(i, Share) score += query.v[i] * key.v[i];
    score = lanes_sum<Lanes>(score) * rsqrtf(HEAD);
    if (!present) return;
    const float higher = fmaxf(peak, score), fade = expf(peak - higher), weight = expf(score - higher);
    peak = higher, total = total * fade + weight;
    UNROLLED(i, Share) mix.v[i] = mix.v[i] * fade + weight * value.v[i];
  }
};

// rotated applies the position's rotation to a lane's part of a head.
__device__ Part rotated(const Part* head, int lane, const Part& cosines, const Part& sines) {
  Part own = head[lane];
  const Part partner = head[lane ^ Lanes / 2];
  UNROLLED(i, Share) own.v[i] = own.v[i] * cosines.v[i] + partner.v[i] * sines.v[i];
  return own;
}

// Adds the new key and value to the cache, and attends to every position so far.
KERNEL llama_attend(float* out, Part* cache, const Part* qkv, const Part* rotations, const Cursor* cursors, int heads, int kv_heads,
                    int positions) {
  start_next();
  const int sequence = blockIdx.x / heads, head = blockIdx.x % heads, kv = head / (heads / kv_heads);
  const int lane = threadIdx.x % Lanes, group = threadIdx.x / Lanes;
  const Cursor cursor = cursors[sequence];
  Part* keys = cache + ((i64)cursor.slot * kv_heads + kv) * 2 * positions * Lanes + lane;
  Part* values = keys + (i64)positions * Lanes;
  const Part cosines = rotations[(i64)cursor.position * 2 * Lanes + lane], sines = rotations[((i64)cursor.position * 2 + 1) * Lanes + lane];
  Part k[Depth] = {}, v[Depth] = {};
  auto fetch = [&](int from) {
    UNROLLED(d, Depth) {
      const i64 t = from + d * Groups + group;
      if (t < cursor.position) k[d] = keys[t * Lanes], v[d] = values[t * Lanes];
    }
  };
  fetch(0);
  await_inputs();

  qkv += (i64)sequence * (heads + 2 * kv_heads) * Lanes;
  const Part query = rotated(qkv + head * Lanes, lane, cosines, sines), key = rotated(qkv + (heads + kv) * Lanes, lane, cosines, sines);
  const Part value = qkv[(heads + kv_heads + kv) * Lanes + lane];
  if (group == 0 && head == kv * (heads / kv_heads)) keys[(i64)cursor.position * Lanes] = key, values[(i64)cursor.position * Lanes] = value;
  Softmax own;
  own.absorb(query, key, value, group == 0);
  for (int from = 0; from < cursor.position; from += Depth * Groups, fetch(from)) {
    UNROLLED(d, Depth) own.absorb(query, k[d], v[d], from + d * Groups + group < cursor.position);
  }

  __shared__ float peaks[Groups], totals[Groups], mixes[Groups][HEAD];
  if (lane == 0) peaks[group] = own.peak;
  __syncthreads();
  float peak = own.peak;
  UNROLLED(g, Groups) peak = fmaxf(peak, peaks[g]);
  const float fade = expf(own.peak - peak);
  if (lane == 0) totals[group] = own.total * fade;
  UNROLLED(i, Share) mixes[group][lane * Share + i] = own.mix.v[i] * fade;
  __syncthreads();
  if (threadIdx.x >= HEAD) return;
  float total = 0, mix = 0;
  UNROLLED(g, Groups) total += totals[g], mix += mixes[g][threadIdx.x];
  out[(i64)blockIdx.x * HEAD + threadIdx.x] = mix / total;
}

enum { ChooseThreads = 1024 };

struct Choice {
  float logit;
  int token;
};

// Picks the first of the best tokens, for the host and for the sequence's next step.
KERNEL __launch_bounds__(ChooseThreads) llama_choose(int* tokens, int* chosen, const float* logits, const Cursor* cursors, int vocabulary) {
  start_next();
  await_inputs();
  auto better = [](Choice a, Choice b) { return b.logit > a.logit || b.logit == a.logit && b.token < a.token ? b : a; };
  Choice best = {-3.4e38f, 0};
#pragma unroll 16
  for (int i = threadIdx.x; i < vocabulary; i += ChooseThreads) best = better(best, {logits[(i64)blockIdx.x * vocabulary + i], i});
  best = block_reduce<ChooseThreads>(best, better);
  if (threadIdx.x == 0) tokens[blockIdx.x] = chosen[cursors[blockIdx.x].slot] = best.token;
}
