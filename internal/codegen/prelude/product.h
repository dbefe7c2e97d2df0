// Batched matrix products. Convolution is one too: the generated functions that read its operands find the windows.
namespace gen {

// A Place is where a tile of the result begins.
template <class I>
struct Place {
  I batch, row, column;
};

// A Tiling is the tile of the result that a block computes, how many terms it takes at once, and how its warps share
// them.
template <int Rows, int Columns, int Depth, int WarpsDown, int WarpsAcross, int WarpsAlongSum>
struct Tiling {
  static constexpr int rows = Rows, columns = Columns, depth = Depth, along_sum = WarpsAlongSum;
  static constexpr int warp_rows = Rows / WarpsDown, warp_columns = Columns / WarpsAcross;
  static constexpr int threads = 32 * WarpsDown * WarpsAcross * WarpsAlongSum;

  static GEN_INLINE int warp_row() { return threadIdx.x / 32 % WarpsDown * warp_rows; }
  static GEN_INLINE int warp_column() { return threadIdx.x / (32 * WarpsDown) % WarpsAcross * warp_columns; }
  // part says which share of the terms the warp takes.
  static GEN_INLINE int part() { return threadIdx.x / (32 * WarpsDown * WarpsAcross); }

  template <class I>
  static GEN_INLINE I count(I batches, I rows, I columns) {
    return batches * ((rows + Rows - 1) / Rows) * ((columns + Columns - 1) / Columns);
  }

  template <class I>
  static GEN_INLINE Place<I> place(I tile, I rows, I columns) {
    const I down = (rows + Rows - 1) / Rows, across = (columns + Columns - 1) / Columns;
    return {tile / (down * across), tile / across % down * Rows, tile % across * Columns};
  }
};

// Results takes the warps' sums through shared memory, so that adjacent threads finish adjacent elements. A thread
// finishes Out::width of them at a time, which is called an item.
template <class T, class Out>
struct Results {
  typedef Tile<Float32, T::rows, T::columns, Out::along_second> Part;
  typedef Fetch<Part, Out::width, T::threads> Items;

  Part parts[T::along_sum];

  // The whole block must call put, and then finish_from.
  template <class WarpSums>
  GEN_INLINE void put(const WarpSums& sums) {
    EACH(i, WarpSums::rows) EACH(j, WarpSums::columns) {
      parts[T::part()].at(T::warp_row() + sums.row(i), T::warp_column() + sums.column(j)) = sums.at[i][j];
    }
    __syncthreads();
  }

  template <class I, class Finish>
  GEN_INLINE void finish_from(int first, Place<I> place, I rows, I columns, Finish finish) {
#pragma unroll 2
    for (int item = first; item < Items::count; item++) {
      if (has(item, place, rows, columns)) prepare(item, place, rows, columns, finish)(total(item));
    }
    __syncthreads();
  }

  template <class I>
  static GEN_INLINE bool has(int item, Place<I> place, I rows, I columns) {
    return Items::has(item) && place.row + Items::line(item) < rows && place.column + Items::term(item) < columns;
  }

  // prepare loads what an item needs apart from its sums, and returns the function that takes those.
  template <class I, class Finish>
  static GEN_INLINE auto prepare(int item, Place<I> place, I rows, I columns, Finish finish) {
    const bool inside = has(item, place, rows, columns);
    const I row = place.row + (inside ? Items::line(item) : 0);
    const I column = place.column + (inside ? Items::term(item) : 0);
    return finish(place.batch, row, column);
  }

  GEN_INLINE Vector<float, Out::width> total(int item) {
    const int row = Items::line(item), column = Items::term(item);
    Vector<float, Out::width> sums = load<Out::width>(&parts[0].at(row, column));
    EACH(other, T::along_sum - 1) {
      const Vector<float, Out::width> more = load<Out::width>(&parts[other + 1].at(row, column));
      EACH(j, Out::width) sums[j] += more[j];
    }
    return sums;
  }
};

// product calls finish(batch, row, column)(sums) for all of a × bᵀ. It reads them by a(batch, row, term) and
// b(batch, column, term). A block takes one tile of the result at a time.
template <int Type, class T, class A, class B, class Out, class I, class ReadA, class ReadB, class Finish>
GEN_INLINE void product(I batches, I rows, I columns, I terms, ReadA a, ReadB b, Finish finish) {
  typedef Tile<Type, T::rows, T::depth, A::along_second> TileA;
  typedef Tile<Type, T::columns, T::depth, B::along_second> TileB;
  struct Operands {
    TileA a;
    TileB b;
  };
  union Shared {
    Operands operands;
    Results<T, Out> results;
  };
  __shared__ Shared shared;

#pragma unroll 1
  for (I tile = blockIdx.x; tile < T::count(batches, rows, columns); tile += gridDim.x) {
    const Place<I> place = T::place(tile, rows, columns);
    Fetch<TileA, A::width, T::threads> next_a;
    Fetch<TileB, B::width, T::threads> next_b;
    Sums<T::warp_rows, T::warp_columns> sums = {};
    await_inputs();

    // Each turn fetches one tile of each operand, and multiplies those that the turn before it fetched.
#pragma unroll 1
    for (I first_term = 0; first_term < terms + T::depth; first_term += T::depth) {
      const bool more = first_term < terms;
      if (more) {
        next_a.read(a, place.batch, place.row, rows, first_term, terms);
        next_b.read(b, place.batch, place.column, columns, first_term, terms);
      }
      if (first_term > 0) {
        constexpr int share = T::depth / T::along_sum;
        EACH(step, share / 16) {
          const int term = T::part() * share + step * 16;
          sums.add_tiles(shared.operands.a, T::warp_row(), shared.operands.b, T::warp_column(), term);
        }
        __syncthreads();
      }
      if (more) {
        next_a.write(shared.operands.a);
        next_b.write(shared.operands.b);
        __syncthreads();
      }
    }
    shared.results.put(sums);
    shared.results.finish_from(0, place, rows, columns, finish);
  }
}

}  // namespace gen
