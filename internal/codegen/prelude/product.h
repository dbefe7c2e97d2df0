// Batched matrix products. Convolution is one too: the generated functions that read its operands find the windows.
namespace gen {

template <int Rows, int Columns, int Depth, int WarpsDown, int WarpsAcross, int WarpsAlongSum>
struct Tiling {
  static constexpr int rows = Rows, columns = Columns, depth = Depth;
  static constexpr int down = WarpsDown, across = WarpsAcross, along_sum = WarpsAlongSum;
  static constexpr int threads = 32 * down * across * along_sum;
};

// product calls finish(batch, row, column, sums) for all of a × bᵀ. It reads them by a(batch, row, term) and
// b(batch, column, term). A block takes one tile of the result at a time.
template <int Type, class T, class A, class B, class Out, class I, class ReadA, class ReadB, class Finish>
GEN_INLINE void product(I batches, I rows, I columns, I terms, ReadA a, ReadB b, Finish finish) {
  typedef Tile<Type, T::rows, T::depth, A::along_second> TileA;
  typedef Tile<Type, T::columns, T::depth, B::along_second> TileB;
  typedef Tile<Float32, T::rows, T::columns, Out::along_second> TileOut;
  typedef Sums<T::rows / T::down, T::columns / T::across> WarpSums;
  struct Operands {
    TileA a;
    TileB b;
  };
  union Shared {
    Operands operands;
    TileOut parts[T::along_sum];
  };
  __shared__ Shared shared;

  const int warp = threadIdx.x / 32, part = warp / (T::down * T::across);
  const int warp_row = warp % T::down * (T::rows / T::down);
  const int warp_column = warp / T::down % T::across * (T::columns / T::across);
  const I down = (rows + T::rows - 1) / T::rows, across = (columns + T::columns - 1) / T::columns;

#pragma unroll 1
  for (I tile = blockIdx.x; tile < batches * down * across; tile += gridDim.x) {
    const I batch = tile / (down * across);
    const I first_row = tile / across % down * T::rows, first_column = tile % across * T::columns;
    Fetch<TileA, A::width, T::threads> next_a;
    Fetch<TileB, B::width, T::threads> next_b;
    WarpSums sums = {};
    await_inputs();

    // Each turn fetches one tile of each operand, and multiplies those that the turn before it fetched.
#pragma unroll 1
    for (I first_term = 0; first_term < terms + T::depth; first_term += T::depth) {
      const bool more = first_term < terms;
      if (more) {
        next_a.read(a, batch, first_row, rows, first_term, terms);
        next_b.read(b, batch, first_column, columns, first_term, terms);
      }
      if (first_term > 0) {
        constexpr int share = T::depth / T::along_sum;
        EACH(step, share / 16) {
          sums.add(shared.operands.a, warp_row, shared.operands.b, warp_column, part * share + step * 16);
        }
        __syncthreads();
      }
      if (more) {
        next_a.write(shared.operands.a);
        next_b.write(shared.operands.b);
        __syncthreads();
      }
    }

    // The sums pass through shared memory, so that adjacent threads finish adjacent elements.
    EACH(i, WarpSums::rows) EACH(j, WarpSums::columns) {
      shared.parts[part].at(warp_row + sums.row(i), warp_column + sums.column(j)) = sums.at[i][j];
    }
    __syncthreads();
    typedef Fetch<TileOut, Out::width, T::threads> Share;
#pragma unroll 2
    for (int i = 0; i < Share::count; i++) {
      const int row = Share::line(i), column = Share::term(i);
      if (!Share::has(i) || first_row + row >= rows || first_column + column >= columns) continue;
      Vector<float, Out::width> total = load<Out::width>(&shared.parts[0].at(row, column));
      EACH(other, T::along_sum - 1) {
        const Vector<float, Out::width> more = load<Out::width>(&shared.parts[other + 1].at(row, column));
        EACH(j, Out::width) total[j] += more[j];
      }
      finish(batch, first_row + row, first_column + column, total);
    }
    __syncthreads();
  }
}

}  // namespace gen
