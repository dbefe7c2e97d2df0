// Attention that never stores its scores. It takes the keys a tile at a time, and rescales what it has summed so far
// whenever a query's largest score rises.
namespace gen {

template <int Queries, int Keys, int Depth, int Width>
struct AttentionTiling {
  static constexpr int queries = Queries, keys = Keys, depth = Depth, width = Width;
  static constexpr int threads = Queries / 16 * 32;  // a warp has 16 queries
};

template <class I>
struct AttentionSizes {
  I batches, queries, keys, depth, width;
  // Query i sees the keys before i + horizon.
  I horizon;
};

// attention calls finish(batch, query, column, values) for all of softmax(score(q × kᵀ)) × v. It reads its operands by
// q(batch, query, term), k(batch, key, term) and v(batch, column, key), and calls score(batch, query, key, dot).
template <int Type, class T, class Q, class K, class V, class Out, class I, class ReadQ, class ReadK, class ReadV,
          class Score, class Finish>
GEN_INLINE void attention(AttentionSizes<I> n, ReadQ q, ReadK k, ReadV v, Score score, Finish finish) {
  typedef Tile<Type, T::queries, T::depth, true> TileQ;
  typedef Tile<Type, T::keys, T::depth, true> TileK;
  typedef Tile<Type, T::width, T::keys, false> TileV;
  typedef Tile<Type, T::queries, T::keys, true> TileWeights;
  __shared__ TileQ queries;
  __shared__ TileK keys;
  __shared__ TileV values;
  __shared__ TileWeights weights;

  const float lowest = __uint_as_float(0xff800000);  // −∞
  const auto larger_of = [](float a, float b) { return fmaxf(a, b); };
  const auto sum_of = [](float a, float b) { return a + b; };
  const auto exp_of = [](float x) { return exp2f(x * 1.442695041f); };
  const int warp_row = threadIdx.x / 32 * 16;
  const I down = (n.queries + T::queries - 1) / T::queries;

#pragma unroll 1
  for (I tile = blockIdx.x; tile < n.batches * down; tile += gridDim.x) {
    const I batch = tile / down, first_query = tile % down * T::queries;
    const I seen = smaller<I>(n.keys, first_query + T::queries - 1 + n.horizon);
    Fetch<TileQ, Q::width, T::threads> own_queries;
    Fetch<TileK, K::width, T::threads> next_keys;
    Fetch<TileV, V::width, T::threads> next_values;
    await_inputs();
    own_queries.read(q, batch, first_query, n.queries, (I)0, n.depth);
    if (seen > 0) {
      next_keys.read(k, batch, (I)0, seen, (I)0, n.depth);
      next_values.read(v, batch, (I)0, n.width, (I)0, seen);
    }
    own_queries.write(queries);

    // A thread has a part of two queries' rows, and shares each with three other threads.
    Sums<16, T::width> result = {};
    float peak[2] = {lowest, lowest}, total[2] = {};
#pragma unroll 1
    for (I first_key = 0; first_key < seen; first_key += T::keys) {
      next_keys.write(keys);
      next_values.write(values);
      __syncthreads();
      if (first_key + T::keys < seen) {
        next_keys.read(k, batch, first_key + T::keys, seen, (I)0, n.depth);
        next_values.read(v, batch, (I)0, n.width, first_key + T::keys, seen);
      }

      Sums<16, T::keys> scores = {};
      EACH(step, T::depth / 16) scores.add(queries, warp_row, keys, 0, step * 16);
      EACH(i, 2) {
        const I query = smaller<I>(first_query + warp_row + scores.row(i), n.queries - 1);
        const I visible = smaller<I>(n.keys, query + n.horizon);
        float new_peak = peak[i];
        EACH(j, T::keys / 4) {
          const I key = first_key + scores.column(j);
          const float scored = score(batch, query, smaller<I>(key, n.keys - 1), scores.at[i][j]);
          scores.at[i][j] = key < visible ? scored : lowest;
          new_peak = fmaxf(new_peak, scores.at[i][j]);
        }
        new_peak = combine_run<4>(new_peak, larger_of);

        const float base = new_peak == lowest ? 0 : new_peak;  // so that hidden keys get a weight of 0, not NaN
        const float shrink = exp_of(peak[i] - base);
        peak[i] = new_peak;
        total[i] = reprise::mul(total[i], shrink);
        EACH(j, T::width / 4) result.at[i][j] = reprise::mul(result.at[i][j], shrink);
        EACH(pair, T::keys / 8) {
          Vector<typename TileWeights::Bits, 2> two;
          EACH(j, 2) {
            const float weight = exp_of(scores.at[i][2 * pair + j] - base);
            total[i] = reprise::add(total[i], weight);
            two[j] = Number<Type>::from(weight);
          }
          store(&weights.at(warp_row + scores.row(i), scores.column(2 * pair)), two);
        }
      }
      __syncthreads();
      EACH(step, T::keys / 16) result.add(weights, warp_row, values, 0, step * 16);
      __syncthreads();
    }

    EACH(i, 2) {
      const float sum = combine_run<4>(total[i], sum_of);
      const float scale = sum == 0 ? 0 : __fdiv_rn(1, sum);
      const I query = first_query + warp_row + result.row(i);
      EACH(piece, T::width / 4 / Out::width) {
        Vector<float, Out::width> done;
        EACH(j, Out::width) done[j] = reprise::mul(result.at[i][piece * Out::width + j], scale);
        const I column = result.column(piece * Out::width);
        if (query < n.queries && column < n.width) finish(batch, query, column, done);
      }
    }
  }
}

}  // namespace gen
