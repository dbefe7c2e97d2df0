// The prebuilt kernels of package ops. They take any layout, and come as PTX too, for a GPU that has no compiler.
#include "reprise.h"

using namespace reprise;

#define KERNEL extern "C" __global__ void
// Unrolling would begin with a 64-bit division, which takes longer than a small kernel's work.
#define EACH(i, n) _Pragma("unroll 1") for (i64 i = thread_index(); i < (n); i += thread_count())

// Elementwise, in float32. Each has a second, leaner form for contiguous float32 tensors.

#define MAP(statement) \
  start_next();        \
  EACH(i, n) {         \
    await_inputs();    \
    statement;         \
  }

#define UNARY(name, expression)                                               \
  __device__ inline float name##_of(float x) { return expression; }           \
  KERNEL name(View out, View x, i64 n) { MAP(out.set(i, name##_of(x.get(i)))) } \
  KERNEL name##_dense(float* out, const float* x, i64 n) { MAP(out[i] = name##_of(x[i])) }

#define BINARY(name, expression)                                                                          \
  __device__ inline float name##_of(float x, float y, float a) { return expression; }                     \
  KERNEL name(View out, View x, View y, float a, i64 n) { MAP(out.set(i, name##_of(x.get(i), y.get(i), a))) } \
  KERNEL name##_dense(float* out, const float* x, const float* y, float a, i64 n) { MAP(out[i] = name##_of(x[i], y[i], a)) }

// BEGIN GENERATED from the definitions in Go, by "make generate".
BINARY(ops_add, add(x, y))
BINARY(ops_div, __fdiv_rn(x, y))
BINARY(ops_mul, mul(x, y))
BINARY(ops_scale_add, add(mul(a, x), y))
BINARY(ops_sub, sub(x, y))
UNARY(ops_gelu, mul(mul(0.5f, x), erfcf(mul(-0.70710677f, x))))
UNARY(ops_relu, (x < 0.0f) ? 0.0f : x)
UNARY(ops_sigmoid, __fdiv_rn(1.0f, add(1.0f, expf((-x)))))
UNARY(ops_silu, __fdiv_rn(x, add(1.0f, expf((-x)))))
UNARY(ops_tanh, tanhf(x))
// END GENERATED

// Moving data, of any type.

using reprise_dtype::kind_of;
using reprise_dtype::size_of;

typedef unsigned long long u64;

// The next two treat an element as a bag of bits, which keeps a NaN's payload.
__device__ u64 get_bits(const View& v, i64 i) {
  const i64 at = v.offset(i);
  switch (size_of(v.dtype)) {
    case 1: return ((const unsigned char*)v.data)[at];
    case 2: return ((const unsigned short*)v.data)[at];
    case 4: return ((const unsigned*)v.data)[at];
    default: return ((const u64*)v.data)[at];
  }
}

__device__ void set_bits(const View& v, i64 i, u64 bits) {
  const i64 at = v.offset(i);
  switch (size_of(v.dtype)) {
    case 1: ((unsigned char*)v.data)[at] = bits; break;
    case 2: ((unsigned short*)v.data)[at] = bits; break;
    case 4: ((unsigned*)v.data)[at] = bits; break;
    default: ((u64*)v.data)[at] = bits;
  }
}

// unused_bits returns how many of 64 bits an element does not fill.
__device__ int unused_bits(int dtype) { return 64 - 8 * size_of(dtype); }

// get_signed reads a signed integer of any size.
__device__ i64 get_signed(const View& v, i64 i) {
  const int unused = unused_bits(v.dtype);
  return (i64)(get_bits(v, i) << unused) >> unused;
}

// saturate rounds v toward zero, clamps it to an integer type's range, and returns its bits. NaN gives 0.
template <class Float>
__device__ u64 saturate(Float v, int dtype) {
  const bool is_signed = kind_of(dtype) == reprise_dtype::SignedKind;
  const u64 high = ~0ULL >> (unused_bits(dtype) + is_signed);
  const i64 low = is_signed ? -(i64)high - 1 : 0;
  if (v != v) return 0;
  if (v <= (Float)low) return low;
  if (v >= (Float)high) return high;
  return is_signed ? (u64)(i64)v : (u64)v;
}

// An integer keeps its low bits, and a float saturates.
__device__ u64 integer_bits(i64 v, int) { return v; }
__device__ u64 integer_bits(u64 v, int) { return v; }
__device__ u64 integer_bits(float v, int dtype) { return saturate(v, dtype); }
__device__ u64 integer_bits(double v, int dtype) { return saturate(v, dtype); }

// set_converted converts v, which is a float, a double, an i64 or a u64, to out's type.
template <class T>
__device__ void set_converted(const View& out, i64 i, T v) {
  if (out.dtype == reprise_dtype::Float64) {
    ((double*)out.data)[out.offset(i)] = (double)v;
  } else if (kind_of(out.dtype) == reprise_dtype::FloatKind) {
    out.set(i, (float)v);
  } else {
    set_bits(out, i, out.dtype == reprise_dtype::Bool ? v != 0 : integer_bits(v, out.dtype));
  }
}

KERNEL ops_fill(View out, i64 bits, i64 n) { EACH(i, n) set_bits(out, i, bits); }

KERNEL ops_copy(View out, View in, i64 n) { EACH(i, n) set_bits(out, i, get_bits(in, i)); }

KERNEL ops_cast(View out, View in, i64 n) {
  if (in.dtype == reprise_dtype::Float64) {
    EACH(i, n) set_converted(out, i, ((const double*)in.data)[in.offset(i)]);
  } else if (kind_of(in.dtype) == reprise_dtype::FloatKind) {
    EACH(i, n) set_converted(out, i, in.get(i));
  } else if (kind_of(in.dtype) == reprise_dtype::SignedKind) {
    EACH(i, n) set_converted(out, i, get_signed(in, i));
  } else {
    EACH(i, n) {
      const u64 bits = get_bits(in, i);
      set_converted(out, i, in.dtype == reprise_dtype::Bool ? (u64)(bits != 0) : bits);
    }
  }
}

KERNEL ops_gather(View out, View table, View indices, i64 width, i64 n, Asserts asserts) {
  EACH(i, n) {
    const i64 row = get_signed(indices, i / width);
    const bool in_range = row >= 0 && row < table.shape[0];
    // A bad index is reported once, by the thread that begins its row.
    if (!in_range && i % width == 0) (void)REPRISE_ASSERT(asserts, row >= 0 && row < table.shape[0], "the index is out of range");
    set_bits(out, i, in_range ? get_bits(table, row * width + i % width) : 0);
  }
}

// Along one dimension, of length n, with inner elements to each of its steps. A
// block takes a lane at a time.

enum { LaneThreads = 256 };

#define EACH_LANE(lane) for (i64 lane = blockIdx.x; lane < lanes; lane += gridDim.x)
#define ALONG(j) for (i64 j = threadIdx.x; j < n; j += LaneThreads)

__device__ i64 element(i64 lane, i64 j, i64 n, i64 inner) { return (lane / inner * n + j) * inner + lane % inner; }

__device__ float lane_sum(float partial) {
  return block_reduce<LaneThreads>(partial, [](float a, float b) { return a + b; });
}

struct Peak {
  float value;
  i64 index;  // negative for none
};

// NaN is above everything, and the earlier of equals wins.
__device__ Peak higher(Peak a, Peak b) {
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  const Peak early = a.index < b.index ? a : b, late = a.index < b.index ? b : a;
  return early.value == early.value && !(late.value <= early.value) ? late : early;
}

__device__ Peak lane_peak(const View& in, i64 lane, i64 n, i64 inner) {
  Peak peak = {0, -1};
  ALONG(j) peak = higher(peak, Peak{in.get(element(lane, j, n, inner)), j});
  return block_reduce<LaneThreads>(peak, [](Peak a, Peak b) { return higher(a, b); });
}

KERNEL ops_sum(View out, View in, i64 lanes, i64 n, i64 inner) {
  EACH_LANE(lane) {
    float sum = 0;
    ALONG(j) sum += in.get(element(lane, j, n, inner));
    sum = lane_sum(sum);
    if (threadIdx.x == 0) out.set(lane, sum);
  }
}

KERNEL ops_max(View out, View in, i64 lanes, i64 n, i64 inner) {
  EACH_LANE(lane) {
    const Peak peak = lane_peak(in, lane, n, inner);
    if (threadIdx.x == 0) out.set(lane, peak.value);
  }
}

KERNEL ops_argmax(View out, View in, i64 lanes, i64 n, i64 inner) {
  EACH_LANE(lane) {
    const Peak peak = lane_peak(in, lane, n, inner);
    if (threadIdx.x == 0) set_bits(out, lane, peak.index);
  }
}

KERNEL ops_softmax(View out, View in, i64 lanes, i64 n, i64 inner) {
  EACH_LANE(lane) {
    const float peak = lane_peak(in, lane, n, inner).value;
    float sum = 0;
    ALONG(j) sum += expf(in.get(element(lane, j, n, inner)) - peak);
    sum = lane_sum(sum);
    ALONG(j) {
      const i64 at = element(lane, j, n, inner);
      out.set(at, expf(in.get(at) - peak) / sum);
    }
  }
}

// The matrix product, a tile to a block.

enum { Tile = 16 };

__device__ float entry(const View& m, i64 row, i64 column) {
  return row < m.shape[0] && column < m.shape[1] ? load(m.data, m.dtype, row * m.strides[0] + column * m.strides[1]) : 0;
}

KERNEL ops_matmul(View out, View a, View b) {
  __shared__ float left[Tile][Tile], right[Tile][Tile];
  const i64 rows = out.shape[0], columns = out.shape[1], across = (columns + Tile - 1) / Tile;
  const int x = threadIdx.x, y = threadIdx.y;
  for (i64 tile = blockIdx.x; tile < across * ((rows + Tile - 1) / Tile); tile += gridDim.x) {
    const i64 row = tile / across * Tile + y, column = tile % across * Tile + x;
    float sum = 0;
    for (i64 k = 0; k < a.shape[1]; k += Tile) {
      left[y][x] = entry(a, row, k + x);
      right[y][x] = entry(b, k + y, column);
      __syncthreads();
      for (int j = 0; j < Tile; j++) sum += left[y][j] * right[j][x];
      __syncthreads();
    }
    if (row < rows && column < columns) store(out.data, out.dtype, row * out.strides[0] + column * out.strides[1], sum);
  }
}

// Random draws, four to a thread. The state is the seed, and the number of draws so far.

struct Words {
  unsigned w[4];
};

__device__ Words philox(const i64* state, i64 group) {
  Words c = {{(unsigned)group, (unsigned)(group >> 32), (unsigned)state[1], (unsigned)(state[1] >> 32)}};
  unsigned k0 = state[0], k1 = state[0] >> 32;
  for (int round = 0; round < 10; round++, k0 += 0x9e3779b9, k1 += 0xbb67ae85) {
    const unsigned long long a = 0xd2511f53ULL * c.w[0], b = 0xcd9e8d57ULL * c.w[2];
    c = {{(unsigned)(b >> 32) ^ c.w[1] ^ k0, (unsigned)b, (unsigned)(a >> 32) ^ c.w[3] ^ k1, (unsigned)a}};
  }
  return c;
}

KERNEL ops_uniform(View out, const i64* state, i64 n) {
  const int precision = out.dtype == Float32 ? 24 : out.dtype == Float16 ? 11 : 8;
  EACH(group, (n + 3) / 4) {
    const Words r = philox(state, group);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (4 * group + i < n) store(out.data, out.dtype, 4 * group + i, (r.w[i] >> (32 - precision)) / (float)(1 << precision));
    }
  }
}

KERNEL ops_normal(View out, const i64* state, i64 n) {
  EACH(group, (n + 3) / 4) {
    const Words r = philox(state, group);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float radius = sqrtf(-2 * logf(((r.w[i & 2] >> 8) + 1) * 0x1p-24f)), turn = (r.w[i | 1] >> 8) * 0x1p-23f;
      if (4 * group + i < n) store(out.data, out.dtype, 4 * group + i, radius * (i % 2 ? cospif(turn) : sinpif(turn)));
    }
  }
}

KERNEL ops_advance(i64* state) {
  if (thread_index() == 0) state[1]++;
}
