// The operations in which an element's result depends on its order in a row. order.go has their Go bodies.
namespace order {

enum { Threads = 256 };

// cumulative_sum sums along the middle of an outer × n × inner array. `lanes` threads share a row: 1, or a whole block.
// Each sums a run of the row, and then goes over it again, starting from the runs before it.
template <class T>
__device__ void cumulative_sum(T* out, const T* in, i64 rows, i64 n, i64 inner, i64 lanes) {
  __shared__ T totals[Threads];
  const i64 run = (n + lanes - 1) / lanes, lane = threadIdx.x % lanes;
  const i64 first = lane * run, end = gen::smaller(first + run, n);
  await_inputs();
  for (i64 row = thread_index() / lanes; row < rows; row += thread_count() / lanes) {
    const i64 start = row / inner * n * inner + row % inner;
    T sum = 0;
    if (lanes > 1) {
      for (i64 j = first; j < end; j++) sum += in[start + j * inner];
      totals[lane] = sum;
      __syncthreads();
      sum = 0;
      for (int earlier = 0; earlier < lane; earlier++) sum += totals[earlier];
      __syncthreads();
    }
    for (i64 j = first; j < end; j++) {
      sum += in[start + j * inner];
      out[start + j * inner] = sum;
    }
  }
}

// A Ranking orders the places of a row. NaN is the largest value, and the earlier of equals comes first.
template <class T>
struct Ranking {
  const T* row;
  bool largest_first;

  static __device__ bool above(T a, T b) { return a > b || (a != a && b == b); }

  __device__ bool before(i64 i, i64 j) const {
    const T a = row[i], b = row[j];
    if (above(a, b)) return largest_first;
    if (above(b, a)) return !largest_first;
    return i < j;
  }
};

// select finds the first k places, with a pass over the row for each.
template <class T>
__device__ void select(i64* places, Ranking<T> ranking, i64 n, i64 k) {
  const auto first_of = [=](i64 i, i64 j) { return j < 0 || (i >= 0 && ranking.before(i, j)) ? i : j; };
  i64 last = -1;
  for (i64 found = 0; found < k; found++) {
    i64 best = -1;
    for (i64 j = threadIdx.x; j < n; j += Threads) {
      if (last < 0 || ranking.before(last, j)) best = first_of(best, j);
    }
    last = block_reduce<Threads>(best, first_of);
    if (threadIdx.x == 0) places[found] = last;
  }
}

// sort orders all n places with a bitonic network. Every exchange puts the first place lower, so the places that would
// fill it up to a power of two can stay imaginary.
template <class T>
__device__ void sort(i64* places, Ranking<T> ranking, i64 n) {
  for (i64 j = threadIdx.x; j < n; j += Threads) places[j] = j;
  for (i64 size = 2; size < 2 * n; size *= 2) {
    for (i64 step = size / 2; step > 0; step /= 2) {
      __syncthreads();
      for (i64 j = threadIdx.x; j < n; j += Threads) {
        const i64 partner = j ^ (step == size / 2 ? size - 1 : step);
        if (partner < j || partner >= n) continue;
        const i64 lower = places[j], upper = places[partner];
        if (ranking.before(upper, lower)) places[j] = upper, places[partner] = lower;
      }
    }
  }
}

// rank finds the first k places of each row, and gives a block to each.
template <class T>
__device__ void rank(i64* out, const T* in, i64 rows, i64 n, i64 k, i64 largest_first) {
  await_inputs();
  for (i64 row = blockIdx.x; row < rows; row += gridDim.x) {
    const Ranking<T> ranking = {in + row * n, largest_first != 0};
    if (k == n) {
      sort(out + row * k, ranking, n);
    } else {
      select(out + row * k, ranking, n, k);
    }
  }
}

}  // namespace order

// Sum is unsigned for an integer, so that it wraps around.
#define ORDER_KERNELS(suffix, T, Sum)                                                                               \
  extern "C" __global__ void ops_cumsum_##suffix(Sum* out, const Sum* in, i64 rows, i64 n, i64 inner, i64 lanes) { \
    start_next();                                                                                                   \
    order::cumulative_sum(out, in, rows, n, inner, lanes);                                                          \
  }                                                                                                                 \
  extern "C" __global__ void ops_rank_##suffix(i64* out, const T* in, i64 rows, i64 n, i64 k, i64 largest_first) {  \
    start_next();                                                                                                   \
    order::rank(out, in, rows, n, k, largest_first);                                                                \
  }

ORDER_KERNELS(f32, float, float)
ORDER_KERNELS(f64, double, double)
ORDER_KERNELS(i64, i64, gen::u64)
ORDER_KERNELS(u64, gen::u64, gen::u64)
