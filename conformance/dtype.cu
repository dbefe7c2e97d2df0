// The kernels of case_dtype.go, one for each element type.
#include "reprise.h"

using namespace reprise;

// A kernel may have names of its own like these, so the header must not bring in the same ones.
typedef int Bool, Int8, Int16, Uint16, Uint32, Uint64, Float64, Float8E4M3, Float8E5M2, Element, Kind;
enum { size_of, kind_of };
static_assert(sizeof(Bool) + sizeof(Int8) + sizeof(Int16) + sizeof(Uint16) + sizeof(Uint32) + sizeof(Uint64) +
                      sizeof(Float64) + sizeof(Float8E4M3) + sizeof(Float8E5M2) + sizeof(Element) + sizeof(Kind) ==
                  11 * sizeof(int) && size_of != kind_of,
              "the header has hidden the kernel's own names");

// value_of returns what an element means. The 8-bit floats are read as 16-bit ones, whose exponent's bias is
// that of E5M2, and 8 more than that of E4M3.
template <int Type, class T>
__device__ double value_of(T v) {
  if constexpr (Type == reprise_dtype::Float16) {
    return from_f16(v);
  } else if constexpr (Type == reprise_dtype::BFloat16) {
    return from_bf16(v);
  } else if constexpr (Type == reprise_dtype::Float8E5M2) {
    return from_f16(v << 8);
  } else if constexpr (Type == reprise_dtype::Float8E4M3) {
    const bool is_nan = (v & 0x7f) == 0x7f;
    return 256 * from_f16(is_nan ? 0x7e00 : (v & 0x80) << 8 | (v & 0x7f) << 7);
  } else {
    return v;
  }
}

// probe copies x's n elements and then the scalar to copy, and writes what each means to values.
template <int Type, class T>
__device__ void probe(int n, T scalar, const T* x, T* copy, double* values) {
  const i64 i = thread_index();
  if (i > n) return;
  const T v = i < n ? x[i] : scalar;
  copy[i] = v;
  values[i] = value_of<Type>(v);
}

// The scalar follows a single byte, so that it has to be aligned.
#define PROBE(constant, value, name, c_type, size, kind)                                               \
  extern "C" __global__ void conformance_probe_##name(unsigned char n, c_type scalar, const c_type* x, \
                                                      c_type* copy, double* values) {                  \
    probe<value, reprise_dtype::Element<value>::type>(n, scalar, x, copy, values);                     \
  }
REPRISE_DTYPES(PROBE)
