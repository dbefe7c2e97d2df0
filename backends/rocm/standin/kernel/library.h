// HIP's built-in atomics, arithmetic and vector types, for g++. The C library supplies most of the math.
#pragma once

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}

namespace standin {

// update applies `change` atomically, and returns the old value.
template <class T, class Change>
T update(T* at, Change change) {
  T old = *(volatile T*)at;
  T changed = change(old);
  while (!__atomic_compare_exchange(at, &old, &changed, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    changed = change(old);
  }
  return old;
}

}  // namespace standin

#define STANDIN_ATOMIC(name, changed)                                    \
  template <class T, class Operand>                                      \
  T name(T* at, Operand operand) {                                       \
    return standin::update(at, [x = (T)operand](T old) -> T { return changed; }); \
  }
STANDIN_ATOMIC(atomicAdd, old + x)
STANDIN_ATOMIC(atomicAdd_system, old + x)
STANDIN_ATOMIC(atomicMin, min(old, x))
STANDIN_ATOMIC(atomicMax, max(old, x))
STANDIN_ATOMIC(atomicOr, old | x)
STANDIN_ATOMIC(atomicExch, x)
STANDIN_ATOMIC(atomicInc, old >= x ? 0 : old + 1)
#undef STANDIN_ATOMIC

template <class T>
T atomicCAS(T* at, T expected, T desired) {
  return __sync_val_compare_and_swap(at, expected, desired);
}
#define atomicCAS_system atomicCAS

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }

inline float __fdiv_rn(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// A newer C library has these two itself.
#define cospif(x) ((float)cos(M_PI * (x)))
#define sinpif(x) ((float)sin(M_PI * (x)))

// A kernel's mangled name has HIP's own name for these.
template <class T, unsigned Count>
struct HIP_vector_type;

template <class T>
struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
};

template <class T>
struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
};

using float2 = HIP_vector_type<float, 2>;
using float4 = HIP_vector_type<float, 4>;
using uint2 = HIP_vector_type<unsigned, 2>;
using uint4 = HIP_vector_type<unsigned, 4>;
