// The instructions of NVIDIA's tensor cores. Whatever uses them has a portable form beside it.
#if !defined(__HIP__) && __CUDA_ARCH__ >= 800
#define GEN_TENSOR_CORES

namespace gen {

// load_quarters reads four 8×8 matrices of 16-bit elements from shared memory. Thread t gives the address of row t % 8
// of matrix t / 8. It gets elements 2 × (t % 4) and the next of row t / 4 of each matrix, or of its transpose.
template <bool Transpose>
GEN_INLINE Vector<unsigned, 4> load_quarters(const void* row) {
  const unsigned address = __cvta_generic_to_shared(row);
  Vector<unsigned, 4> q;
#define GEN_LOAD(variant)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3])                              \
               : "r"(address)                                                                \
               : "memory")
  if constexpr (Transpose) GEN_LOAD(".trans");
  else GEN_LOAD("");
  return q;
}

// multiply adds the product of a 16×16 matrix and a 16×8 one to a thread's two sums in each of two rows. left has the
// first terms of both rows and then their last, and the two words of the right operand have the same terms.
template <int Type>
GEN_INLINE void multiply(float* upper, float* lower, Vector<unsigned, 4> left, unsigned first, unsigned last) {
#define GEN_MULTIPLY(type)                                                       \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "    \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])  \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(first), "r"(last))
  if constexpr (Type == Float16) GEN_MULTIPLY("f16");
  else GEN_MULTIPLY("bf16");
}

// round_pair rounds two numbers to 16 bits, and makes one word of them.
template <int Type>
GEN_INLINE unsigned round_pair(float low, float high) {
  unsigned word;
  if constexpr (Type == Float16) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

// power_of_two is exp2f in one instruction. It gives 0 for a result below 2^-126.
GEN_INLINE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace gen
#endif
