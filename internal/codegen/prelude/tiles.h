// Tiles of matrices in shared memory, and their product. Here a "warp" is any run of 32 threads, whatever the GPU's is.
namespace gen {

// Number says how one of the three basic float types is held.
template <int Type>
struct Number {
  typedef typename reprise_dtype::Element<Type>::type Bits;

  static GEN_INLINE float get(Bits bits) {
    if constexpr (Type == Float32) return bits;
    else return Type == Float16 ? from_f16(bits) : from_bf16(bits);
  }

  static GEN_INLINE Bits from(float v) {
    if constexpr (Type == Float32) return v;
    else return Type == Float16 ? to_f16(v) : to_bf16(v);
  }
};

// A Tile holds Lines rows of a product's left operand, or columns of its right one, and Depth terms of their sum. If
// AlongSum is set, the terms of a line are adjacent. The padding spreads accesses over the banks of shared memory.
template <int Type, int Lines, int Depth, bool AlongSum>
struct alignas(16) Tile {
  typedef typename Number<Type>::Bits Bits;
  static constexpr int type = Type, lines = Lines, depth = Depth;
  static constexpr bool along_sum = AlongSum;

  Bits data[AlongSum ? Lines : Depth][(AlongSum ? Depth : Lines) + 16 / sizeof(Bits)];

  GEN_INLINE Bits& at(int line, int term) { return AlongSum ? data[line][term] : data[term][line]; }
};

// A Fetch is one thread's share of a tile, on its way from memory. It lets the next tile load while this one is used.
template <class Tile, int Width, int Threads>
struct Fetch {
  static constexpr int run = (Tile::along_sum ? Tile::depth : Tile::lines) / Width;
  static constexpr int total = Tile::lines * Tile::depth / Width, count = (total + Threads - 1) / Threads;

  Vector<typename Tile::Bits, Width> held[count];

  static GEN_INLINE int item(int i) { return i * Threads + threadIdx.x; }
  static GEN_INLINE bool has(int i) { return total % Threads == 0 || item(i) < total; }
  static GEN_INLINE int line(int i) { return Tile::along_sum ? item(i) / run : item(i) % run * Width; }
  static GEN_INLINE int term(int i) { return Tile::along_sum ? item(i) % run * Width : item(i) / run; }

  // Terms past the end are zero. Lines past the end repeat the first, and their results are never used.
  template <class I, class Read>
  GEN_INLINE void read(Read source, I batch, I first_line, I lines, I first_term, I terms) {
    EACH(i, count) {
      const I l = first_line + line(i), t = first_term + term(i);
      held[i] = {};
      if (has(i) && t < terms) held[i] = source(batch, l < lines ? l : 0, t);
    }
  }

  GEN_INLINE void write(Tile& tile) const {
    EACH(i, count) {
      if (has(i)) store(&tile.at(line(i), term(i)), held[i]);
    }
  }
};

// Sums is one thread's part of a warp's Down×Across block of a product. It is laid out as NVIDIA's tensor cores want:
// in each piece of 16×8, a thread has two adjacent columns of two rows that are 8 apart.
template <int Down, int Across>
struct Sums {
  static constexpr int rows = Down / 8, columns = Across / 4;

  float at[rows][columns];

  static GEN_INLINE int row(int i) { return i * 8 + threadIdx.x % 32 / 4; }
  static GEN_INLINE int column(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }

  // add adds 16 terms of the product of two tiles. The whole warp must call it.
  template <class A, class B>
  GEN_INLINE void add(A& a, int first_row, B& b, int first_column, int first_term) {
#if !defined(__HIP__) && __CUDA_ARCH__ >= 800
    if constexpr (A::type != Float32) add_on_tensor_cores(a, first_row, b, first_column, first_term);
    else
#endif
      add_portably(a, first_row, b, first_column, first_term);
  }

  template <class A, class B>
  GEN_INLINE void add_portably(A& a, int first_row, B& b, int first_column, int first_term) {
#pragma unroll 4
    for (int term = 0; term < 16; term++) {
      float left[rows], right[columns];
      EACH(i, rows) left[i] = Number<A::type>::get(a.at(first_row + row(i), first_term + term));
      EACH(j, columns) right[j] = Number<B::type>::get(b.at(first_column + column(j), first_term + term));
      EACH(i, rows) EACH(j, columns) at[i][j] = fmaf(left[i], right[j], at[i][j]);
    }
  }

#if !defined(__HIP__) && __CUDA_ARCH__ >= 800
  // quarters reads 16 lines × 16 terms as four 8×8 pieces: the first terms of both halves of the lines, then the rest.
  template <class T>
  static GEN_INLINE Vector<unsigned, 4> quarters(T& tile, int first_line, int first_term) {
    const int lane = threadIdx.x % 32, line = first_line + lane / 8 % 2 * 8, term = first_term + lane / 16 * 8;
    const void* start = T::along_sum ? &tile.at(line + lane % 8, term) : &tile.at(line, term + lane % 8);
    const unsigned address = __cvta_generic_to_shared(start);
    Vector<unsigned, 4> q;
#define GEN_QUARTERS(variant)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3])                               \
               : "r"(address)                                                                 \
               : "memory")
    if constexpr (T::along_sum) GEN_QUARTERS("");
    else GEN_QUARTERS(".trans");
    return q;
  }

  template <class A, class B>
  GEN_INLINE void add_on_tensor_cores(A& a, int first_row, B& b, int first_column, int first_term) {
    Vector<unsigned, 4> left[Down / 16];
    EACH(i, Down / 16) left[i] = quarters(a, first_row + 16 * i, first_term);
    EACH(j, Across / 16) {
      const Vector<unsigned, 4> right = quarters(b, first_column + 16 * j, first_term);
      EACH(i, Down / 16) EACH(half, 2) {
        float* upper = &at[2 * i][4 * j + 2 * half];
        float* lower = &at[2 * i + 1][4 * j + 2 * half];
#define GEN_MULTIPLY(type)                                                      \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "   \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]) \
               : "r"(left[i][0]), "r"(left[i][1]), "r"(left[i][2]), "r"(left[i][3]), "r"(right[half]), "r"(right[2 + half]))
        if constexpr (A::type == Float16) GEN_MULTIPLY("f16");
        else GEN_MULTIPLY("bf16");
      }
    }
  }
#endif
};

// An Access says how a generated function reads or writes a matrix: Width elements at a time, and along which of its
// two indices. The second is a term of the sum for an operand, and a column for a result.
template <int Width, bool AlongSecond>
struct Access {
  static constexpr int width = Width;
  static constexpr bool along_second = AlongSecond;
};

}  // namespace gen
