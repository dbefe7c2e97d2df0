// A warp's part of a product. Here a "warp" is any run of 32 threads, whatever the GPU's is.
namespace gen {

// Eight holds eight 16-bit elements, two to a word.
typedef Vector<unsigned, 4> Eight;

// Sums is one thread's part of a warp's Down×Across block of a product. It is laid out as NVIDIA's tensor cores want:
// in each piece of 16×8, a thread has two adjacent columns of two rows that are 8 apart.
//
// The whole warp must call the functions that add. Each has a portable form, and one for tensor cores.
template <int Down, int Across>
struct Sums {
  static constexpr int rows = Down / 8, columns = Across / 4;

  float at[rows][columns];

  static GEN_INLINE int row(int i) { return i * 8 + threadIdx.x % 32 / 4; }
  static GEN_INLINE int column(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }

  // add_tiles adds 16 terms of the product of two tiles.
  template <class A, class B>
  GEN_INLINE void add_tiles(A& a, int first_row, B& b, int first_column, int first_term) {
#ifdef GEN_TENSOR_CORES
    if constexpr (A::type != Float32) {
      Eight left[Down / 16];
      EACH(i, Down / 16) left[i] = quarters(a, first_row + 16 * i, first_term);
      add_on_tensor_cores(left, b, first_column, first_term);
    } else
#endif
    {
#pragma unroll 4
      for (int term = first_term; term < first_term + 16; term++) {
        float left[rows];
        EACH(i, rows) left[i] = Number<A::type>::get(a.at(first_row + row(i), term));
        add_term(left, b, first_column, term);
      }
    }
  }

  // add_weighted adds 16 terms of the product of other sums, rounded to the tile's type, and a tile. The terms are the
  // columns of the sums from 16 × step on.
  template <int Terms, class B>
  GEN_INLINE void add_weighted(const Sums<Down, Terms>& weights, int step, B& b, int first_term) {
#ifdef GEN_TENSOR_CORES
    if constexpr (B::type != Float32) {
      Eight left[Down / 16];
      EACH(i, Down / 16) EACH(quarter, 4) {
        const float* pair = &weights.at[2 * i + quarter % 2][4 * step + quarter / 2 * 2];
        left[i][quarter] = round_pair<B::type>(pair[0], pair[1]);
      }
      add_on_tensor_cores(left, b, 0, first_term);
    } else
#endif
    {
      float rounded[rows][4];
      EACH(i, rows) EACH(j, 4) rounded[i][j] = Number<B::type>::round(weights.at[i][4 * step + j]);
#pragma unroll 1
      for (int owner = 0; owner < 4; owner++) EACH(j, 4) {
        float left[rows];
        EACH(i, rows) left[i] = from_thread(rounded[i][j], row(0) * 4 + owner);
        add_term(left, b, 0, first_term + j / 2 * 8 + 2 * owner + j % 2);
      }
    }
  }

  // add_loaded adds 32 terms of a product of 16-bit operands that are in registers. In each 8 lines of an operand,
  // thread t has line t / 4, and the eight terms from t % 4 × 8 on.
  template <int Type>
  GEN_INLINE void add_loaded(const Eight (&a)[Down / 8], const Eight (&b)[Across / 8]) {
#ifdef GEN_TENSOR_CORES
    // Tensor cores expect a thread to have other terms. But both operands have the same ones, so the sum is the same.
    EACH(half, 2) EACH(i, Down / 16) EACH(j, Across / 8) {
      const int first = 2 * half, last = first + 1;
      const Eight left = {{a[2 * i][first], a[2 * i + 1][first], a[2 * i][last], a[2 * i + 1][last]}};
      multiply<Type>(&at[2 * i][2 * j], &at[2 * i + 1][2 * j], left, b[j][first], b[j][last]);
    }
#else
#pragma unroll 1
    for (int owner = 0; owner < 4; owner++) EACH(word, 4) {
      unsigned left[rows], right[columns];
      EACH(i, rows) left[i] = from_thread(a[i][word], row(0) * 4 + owner);
      EACH(j, columns) right[j] = from_thread(b[j / 2][word], column(j % 2) * 4 + owner);
      EACH(half, 2) EACH(i, rows) EACH(j, columns) {
        const float x = Number<Type>::get(left[i] >> 16 * half), y = Number<Type>::get(right[j] >> 16 * half);
        at[i][j] = fmaf(x, y, at[i][j]);
      }
    }
#endif
  }

  template <class B>
  GEN_INLINE void add_term(const float (&left)[rows], B& b, int first_column, int term) {
    float right[columns];
    EACH(j, columns) right[j] = Number<B::type>::get(b.at(first_column + column(j), term));
    EACH(i, rows) EACH(j, columns) at[i][j] = fmaf(left[i], right[j], at[i][j]);
  }

#ifdef GEN_TENSOR_CORES
  // quarters reads 16 lines × 16 terms as four 8×8 pieces: the first terms of both halves of the lines, then the rest.
  template <class T>
  static GEN_INLINE Eight quarters(T& tile, int first_line, int first_term) {
    const int lane = threadIdx.x % 32, line = first_line + lane / 8 % 2 * 8, term = first_term + lane / 16 * 8;
    const void* start = T::along_sum ? &tile.at(line + lane % 8, term) : &tile.at(line, term + lane % 8);
    return load_quarters<!T::along_sum>(start);
  }

  template <class B>
  GEN_INLINE void add_on_tensor_cores(const Eight (&left)[Down / 16], B& b, int first_column, int first_term) {
    EACH(j, Across / 16) {
      const Eight right = quarters(b, first_column + 16 * j, first_term);
      EACH(i, Down / 16) EACH(half, 2) {
        const int place = 4 * j + 2 * half;
        multiply<B::type>(&at[2 * i][place], &at[2 * i + 1][place], left[i], right[half], right[2 + half]);
      }
    }
  }
#endif
};

}  // namespace gen
