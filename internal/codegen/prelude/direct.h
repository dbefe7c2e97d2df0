// Small products of 16-bit operands whose terms are adjacent in memory. Such a product's time is that of waiting for
// memory. So each warp takes some of the terms, and loads them straight into registers, several steps ahead.
namespace gen {

// Lines is a thread's share of some lines of an operand, for each of the steps that it has loaded ahead.
template <int Steps, int Count>
struct Lines {
  Eight held[Steps][Count / 8];

  // Terms past the end are zero. Lines past the end repeat the first, and their results are never used.
  template <class I, class Read>
  GEN_INLINE void read(int step, Read source, I batch, I first_line, I lines, I term, I terms) {
    EACH(i, Count / 8) {
      const I line = first_line + 8 * i + threadIdx.x % 32 / 4;
      held[step][i] = to_words(source(batch, line < lines ? line : 0, term, term < terms));
    }
  }
};

// direct_product is like product, but a and b take one more argument, without which they load nothing and give zeros.
// That keeps branches out from between the loads.
//
// A block loads T::depth terms at once, and if Loops is not set there are no more. If EarlyB is set, no kernel that may
// still be running writes what b reads.
template <int Type, class T, class Out, bool Loops, bool EarlyB, class I, class ReadA, class ReadB, class Finish>
GEN_INLINE void direct_product(I batches, I rows, I columns, I terms, ReadA a, ReadB b, Finish finish) {
  constexpr int stride = 32 * T::along_sum, steps = T::depth / stride;
  typedef Results<T, Out> Done;
  __shared__ Done results;
  const I own_term = T::part() * 32 + threadIdx.x % 4 * 8;

#pragma unroll 1
  for (I tile = blockIdx.x; tile < T::count(batches, rows, columns); tile += gridDim.x) {
    const Place<I> place = T::place(tile, rows, columns);
    Lines<steps, T::warp_rows> left;
    Lines<steps, T::warp_columns> right;
    const auto read_a = [&](int step, I first_term) __attribute__((always_inline)) {
      left.read(step, a, place.batch, place.row + T::warp_row(), rows, first_term + own_term, terms);
    };
    const auto read_b = [&](int step, I first_term) __attribute__((always_inline)) {
      right.read(step, b, place.batch, place.column + T::warp_column(), columns, first_term + own_term, terms);
    };

    if constexpr (!EarlyB) await_inputs();
    EACH(step, steps) read_b(step, step * stride);
    if constexpr (EarlyB) await_inputs();
    EACH(step, steps) read_a(step, step * stride);
    const auto finish_first = Done::prepare(0, place, rows, columns, finish);

    Sums<T::warp_rows, T::warp_columns> sums = {};
#pragma unroll 1
    for (I first_term = 0; Loops && first_term + T::depth < terms; first_term += T::depth) {
      EACH(step, steps) {
        sums.template add_loaded<Type>(left.held[step], right.held[step]);
        read_b(step, first_term + T::depth + step * stride);
        read_a(step, first_term + T::depth + step * stride);
      }
    }
    EACH(step, steps) sums.template add_loaded<Type>(left.held[step], right.held[step]);

    results.put(sums);
    if (Done::has(0, place, rows, columns)) finish_first(results.total(0));
    results.finish_from(1, place, rows, columns, finish);
  }
}

}  // namespace gen
