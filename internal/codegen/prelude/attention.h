// Attention that never stores its scores. It takes the keys a tile at a time, and rescales what it has summed so far
// whenever a query's largest score rises.
namespace gen {

// A warp has 16 queries, and takes Keys keys at a time. Parts is how many warps share each query's keys.
template <int Queries, int Keys, int Depth, int Width, int Parts>
struct AttentionTiling {
  static constexpr int queries = Queries, keys = Keys, depth = Depth, width = Width, parts = Parts;
  static constexpr int part_threads = Queries / 16 * 32, threads = part_threads * Parts;
};

template <class I>
struct AttentionSizes {
  I batches, queries, keys, depth, width;
  // Query i sees the keys before i + horizon.
  I horizon;
};

// ZeroRows says which queries give zeros where a softmax would give NaN.
enum class ZeroRows { Hidden, None, Undefined };

GEN_INLINE float minus_infinity() { return __uint_as_float(0xff800000); }

// weight_of returns exp(score − peak). It is 0 for a hidden key, even if all the others are hidden too.
GEN_INLINE float weight_of(float score, float peak) {
  const float exponent = (score - (peak == minus_infinity() ? 0 : peak)) * 1.442695041f;
#ifdef GEN_TENSOR_CORES
  return power_of_two(exponent);
#else
  return exp2f(exponent);
#endif
}

// Attended is a thread's part of what two queries have seen so far. It shares each with three other threads.
template <int Width>
struct Attended {
  Sums<16, Width> values;
  // Every weight is relative to the peak score. total is the sum of this thread's weights.
  float peak[2], total[2];

  // raise makes a query's peak at least the given score.
  GEN_INLINE void raise(int query, float score) {
    const float new_peak = fmaxf(peak[query], score), shrink = weight_of(peak[query], new_peak);
    peak[query] = new_peak;
    total[query] = reprise::mul(total[query], shrink);
    EACH(j, Width / 4) values.at[query][j] = reprise::mul(values.at[query][j], shrink);
  }

  // weigh turns scores into weights, and counts those in the totals.
  template <int Keys>
  GEN_INLINE void weigh(Sums<16, Keys>& scores) {
    EACH(query, 2) {
      float largest = scores.at[query][0];
      EACH(j, Keys / 4) largest = fmaxf(largest, scores.at[query][j]);
      raise(query, combine_run<4>(largest, [](float a, float b) { return fmaxf(a, b); }));
      EACH(j, Keys / 4) {
        scores.at[query][j] = weight_of(scores.at[query][j], peak[query]);
        total[query] = reprise::add(total[query], scores.at[query][j]);
      }
    }
  }

  // merge adds what the same queries have seen of other keys.
  GEN_INLINE void merge(const Attended& other) {
    EACH(query, 2) {
      raise(query, other.peak[query]);
      const float shrink = weight_of(other.peak[query], peak[query]);
      total[query] = fmaf(other.total[query], shrink, total[query]);
      EACH(j, Width / 4) values.at[query][j] = fmaf(other.values.at[query][j], shrink, values.at[query][j]);
    }
  }

  // normalize divides the values by their query's total weight.
  template <ZeroRows Zeros>
  GEN_INLINE void normalize() {
    EACH(query, 2) {
      const float sum = combine_run<4>(total[query], [](float a, float b) { return a + b; });
      const float scale = Zeros == ZeroRows::Hidden && sum == 0 ? 0 : __fdiv_rn(1, sum);
      const bool zero = Zeros == ZeroRows::Undefined && !(sum > 0);
      EACH(j, Width / 4) values.at[query][j] = zero ? 0 : reprise::mul(values.at[query][j], scale);
    }
  }
};

// attention calls finish(batch, query, column)(values) for all of softmax(score(q × kᵀ)) × v. It reads its operands by
// q(batch, query, term), k(batch, key, term) and v(batch, column, key), and calls score(batch, query, key, dot).
template <int Type, class T, ZeroRows Zeros, class Q, class K, class V, class Out, class I, class ReadQ, class ReadK,
          class ReadV, class Score, class Finish>
GEN_INLINE void attention(AttentionSizes<I> n, ReadQ q, ReadK k, ReadV v, Score score, Finish finish) {
  constexpr int block_keys = T::keys * T::parts;
  typedef Tile<Type, T::queries, T::depth, true> TileQ;
  typedef Tile<Type, block_keys, T::depth, true> TileK;
  typedef Tile<Type, T::width, block_keys, false> TileV;
  struct Operands {
    TileQ queries;
    TileK keys;
    TileV values;
  };
  union Shared {
    Operands tiles;
    Attended<T::width> others[T::parts == 1 ? 1 : T::threads - T::part_threads];
  };
  __shared__ Shared shared;

  const int part = threadIdx.x / T::part_threads, warp_row = threadIdx.x % T::part_threads / 32 * 16;
  const I down = (n.queries + T::queries - 1) / T::queries;

#pragma unroll 1
  for (I tile = blockIdx.x; tile < n.batches * down; tile += gridDim.x) {
    const I batch = tile / down, first_query = tile % down * T::queries;
    const I seen_by_all = smaller<I>(n.keys, first_query + n.horizon);
    const I seen = smaller<I>(n.keys, first_query + T::queries - 1 + n.horizon);
    Fetch<TileQ, Q::width, T::threads> own_queries;
    Fetch<TileK, K::width, T::threads> next_keys;
    Fetch<TileV, V::width, T::threads> next_values;
    await_inputs();
    own_queries.read(q, batch, first_query, n.queries, (I)0, n.depth);
    if (seen > 0) {
      next_keys.read(k, batch, (I)0, seen, (I)0, n.depth);
      next_values.read(v, batch, (I)0, n.width, (I)0, seen);
      own_queries.write(shared.tiles.queries);
    }

    Attended<T::width> own = {{}, {minus_infinity(), minus_infinity()}, {}};
#pragma unroll 1
    for (I block_key = 0; block_key < seen; block_key += block_keys) {
      next_keys.write(shared.tiles.keys);
      next_values.write(shared.tiles.values);
      __syncthreads();
      if (block_key + block_keys < seen) {
        next_keys.read(k, batch, block_key + block_keys, seen, (I)0, n.depth);
        next_values.read(v, batch, (I)0, n.width, block_key + block_keys, seen);
      }

      const I first_key = block_key + part * T::keys;
      Sums<16, T::keys> scores = {};
      EACH(step, T::depth / 16) {
        scores.add_tiles(shared.tiles.queries, warp_row, shared.tiles.keys, part * T::keys, step * 16);
      }
      I queries[2];
      EACH(i, 2) queries[i] = smaller<I>(first_query + warp_row + scores.row(i), n.queries - 1);
      EACH(i, 2) EACH(j, T::keys / 4) {
        const I key = smaller<I>(first_key + scores.column(j), n.keys - 1);
        scores.at[i][j] = score(batch, queries[i], key, scores.at[i][j]);
      }
      if (first_key + T::keys > seen_by_all) {
        EACH(i, 2) EACH(j, T::keys / 4) {
          const I visible = smaller<I>(n.keys, queries[i] + n.horizon);
          if (first_key + scores.column(j) >= visible) scores.at[i][j] = minus_infinity();
        }
      }
      own.weigh(scores);
      EACH(step, T::keys / 16) own.values.add_weighted(scores, step, shared.tiles.values, part * T::keys + step * 16);
      __syncthreads();
    }

    if constexpr (T::parts > 1) {
      if (part > 0) shared.others[threadIdx.x - T::part_threads] = own;
      __syncthreads();
      if (part == 0) EACH(other, T::parts - 1) own.merge(shared.others[other * T::part_threads + threadIdx.x]);
      __syncthreads();
    }
    own.template normalize<Zeros>();
    EACH(i, 2) EACH(piece, T::width / 4 / Out::width) {
      Vector<float, Out::width> done;
      EACH(j, Out::width) done[j] = own.values.at[i][piece * Out::width + j];
      const I query = first_query + warp_row + own.values.row(i), column = own.values.column(piece * Out::width);
      if (part == 0 && query < n.queries && column < n.width) finish(batch, query, column)(done);
    }
  }
}

}  // namespace gen
