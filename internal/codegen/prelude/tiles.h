// Tiles of matrices in shared memory.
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

  static GEN_INLINE float round(float v) { return get(from(v)); }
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

  typedef Words<typename Tile::Bits, Width> Held;

  Held held[count];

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
      if (has(i) && t < terms) held[i] = to_words(source(batch, l < lines ? l : 0, t));
    }
  }

  GEN_INLINE void write(Tile& tile) const {
    EACH(i, count) {
      if (has(i)) *(Held*)&tile.at(line(i), term(i)) = held[i];
    }
  }
};

// An Access says how a generated function reads or writes a matrix: Width elements at a time, and along which of its
// two indices. The second is a term of the sum for an operand, and a column for a result.
template <int Width, bool AlongSecond>
struct Access {
  static constexpr int width = Width;
  static constexpr bool along_second = AlongSecond;
};

}  // namespace gen
