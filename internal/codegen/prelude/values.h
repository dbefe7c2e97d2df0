// What every generated kernel is compiled behind: its values and their arithmetic.
#include "reprise.h"

using namespace reprise;

#define GEN_INLINE __device__ __attribute__((always_inline)) inline
// EACH is a loop that is unrolled, so that the arrays which it indexes stay in registers.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

namespace gen {

typedef unsigned long long u64;

// A Vector is N adjacent elements, which move by as few loads or stores as they can.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  static constexpr int width = N;
  T items[N];
  GEN_INLINE T& operator[](int i) { return items[i]; }
  GEN_INLINE const T& operator[](int i) const { return items[i]; }
};

template <class T, int N, bool Fills = sizeof(T) * N % 4 == 0>
struct WordsOf {
  typedef Vector<unsigned, sizeof(T) * N / 4> Type;
};

template <class T, int N>
struct WordsOf<T, N, false> {
  typedef Vector<T, N> Type;
};

// Words holds a vector as 32-bit words, if it fills some. Narrower elements would each get a register, and the thread
// would have to wait for a load at once in order to unpack it.
template <class T, int N>
using Words = typename WordsOf<T, N>::Type;

template <class To, class From>
GEN_INLINE To same_bytes(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int N>
GEN_INLINE Words<T, N> to_words(const Vector<T, N>& v) {
  return same_bytes<Words<T, N>>(v);
}

template <int N, class T>
GEN_INLINE Vector<T, N> load(const T* at) {
  return *(const Vector<T, N>*)at;
}

// load_if gives zeros, and leaves memory alone, unless the condition holds.
template <int N, class T>
GEN_INLINE Vector<T, N> load_if(bool condition, const T* at) {
  Words<T, N> words = {};
#ifndef __HIP__
  // Written in C++, the address would be worked out under the condition, anew for each load.
  if constexpr (sizeof words == 16) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%5]; }"
                 : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
                 : "r"((int)condition), "l"(__cvta_generic_to_global(at))
                 : "memory");
  } else
#endif
  {
    if (condition) words = *(const Words<T, N>*)at;
  }
  return same_bytes<Vector<T, N>>(words);
}

template <int N, class T>
GEN_INLINE void store(T* at, const Vector<T, N>& v) {
  *(Vector<T, N>*)at = v;
}

template <int N, class T>
GEN_INLINE Vector<T, N> repeat(T value) {
  Vector<T, N> v;
  EACH(j, N) v[j] = value;
  return v;
}

template <class T>
GEN_INLINE T from_bits(u64 bits) {
  union {
    u64 bits;
    T value;
  } both = {bits};
  return both.value;
}

// divide returns n / d, given 2^64 / d rounded up. Two multiplications are much quicker than a division.
GEN_INLINE int divide(int n, i64 reciprocal) {
  const unsigned high = (u64)reciprocal >> 32, low = (unsigned)reciprocal;
  return ((u64)(unsigned)n * high + __umulhi(n, low)) >> 32;
}

// Like the header's float forms, these are never contracted into a fused multiply-add.
#ifdef __HIP__
GEN_INLINE double add(double a, double b) { _Pragma("clang fp contract(off)") return a + b; }
GEN_INLINE double mul(double a, double b) { _Pragma("clang fp contract(off)") return a * b; }
#else
GEN_INLINE double add(double a, double b) { return __dadd_rn(a, b); }
GEN_INLINE double mul(double a, double b) { return __dmul_rn(a, b); }
#endif

// A NaN is both the larger and the smaller.
template <class T>
GEN_INLINE T larger(T a, T b) {
  return a >= b || a != a ? a : b;
}

template <class T>
GEN_INLINE T smaller(T a, T b) {
  return a <= b || a != a ? a : b;
}

// The rest give a meaning to what C++ leaves undefined for integers.

template <class T>
constexpr bool is_signed = (T)-1 < (T)1;

template <class T>
GEN_INLINE bool is_minus_one(T v) {
  return is_signed<T> && v == (T)-1;
}

template <class T>
GEN_INLINE T quotient(T a, T b) {
  if (b == 0) return 0;
  return is_minus_one(b) ? (T)(0 - (u64)a) : (T)(a / b);
}

template <class T>
GEN_INLINE T remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
__device__ T power(T base, T exponent) {
  if (is_signed<T> && (i64)exponent < 0 && base != 1 && !is_minus_one(base)) return 0;
  u64 result = 1, factor = base;
  for (u64 bits = exponent; bits != 0; bits >>= 1, factor *= factor) {
    if (bits & 1) result *= factor;
  }
  return result;
}

template <class T>
GEN_INLINE T shift_left(T a, T count) {
  return (u64)count < 64 ? (u64)a << count : 0;
}

template <class T>
GEN_INLINE T shift_right(T a, T count) {
  if (is_signed<T>) return (i64)a >> smaller<u64>(count, 63);
  return (u64)count < 64 ? (u64)a >> count : 0;
}

// saturate rounds toward zero, and clamps to T's range. NaN gives 0.
template <class T, class Float>
GEN_INLINE T saturate(Float v) {
  constexpr u64 high = ~0ULL >> (64 - 8 * sizeof(T) + is_signed<T>);
  constexpr i64 low = is_signed<T> ? ~high : 0;
  if (v != v) return 0;
  if (v <= (Float)low) return low;
  if (v >= (Float)high) return high;
  return (T)v;
}

}  // namespace gen
