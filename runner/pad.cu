// Its Go twin is in pad.go.
#include "reprise.h"

using namespace reprise;

// A launch does several copies, and numbers their output elements in one sequence. These are one copy's
// parameters: end is the number after its last element, and size is the bytes in an element. Byte a of dims
// has a bit for each dimension whose padding is the fill of axis a.
#define COPY_PARAMS(k) \
  View out##k, View in##k, i64 end##k, i64 fill0##k, i64 fill1##k, i64 fill2##k, i64 fill3##k, int dims##k, int size##k

// An Element says where one element of an output is, and where its value comes from.
struct Element {
  void* out;
  const void* in;
  i64 out_offset, in_offset, fill;
  int size;
  unsigned beyond;  // a bit for each dimension in which it is past the end of in
};

// locate finds the i-th element of out, in row-major order. The rank is at least 1.
__device__ __attribute__((always_inline)) inline Element locate(i64 i, const View& out, const View& in, i64 fill0,
                                                                i64 fill1, i64 fill2, i64 fill3, int dims, int size) {
  Element e = {out.data, in.data, 0, 0, 0, size, 0};
  i64 inner = 1;  // the elements in the dimensions that have been merged into d
  int d = out.rank - 1;
  i64 out_stride = out.strides[d], in_stride = in.strides[d];
#pragma unroll 1
  for (; d > 0; d--) {
    const i64 out_length = out.shape[d] * inner, in_length = in.shape[d] * inner;
    const i64 next_out_stride = out.strides[d - 1], next_in_stride = in.strides[d - 1];
    // Division is slow, so a dimension with no padding and no gap after it is merged into the one before it.
    const bool gapless = next_out_stride == out_stride * out_length && next_in_stride == in_stride * in_length;
    if (gapless && out_length == in_length) {
      inner = out_length;
      continue;
    }
    const i64 rest = i / out_length;
    const i64 index = i - rest * out_length;
    e.beyond |= (unsigned)(index >= in_length) << d;
    e.out_offset += index * out_stride;
    e.in_offset += index * in_stride;
    i = rest;
    inner = 1;
    out_stride = next_out_stride;
    in_stride = next_in_stride;
  }
  e.beyond |= i >= in.shape[0] * inner;
  e.out_offset += i * out_stride;
  e.in_offset += i * in_stride;

  // The first axis wins, so it is tried last.
  e.fill = fill3;
  if (dims & (e.beyond << 16)) e.fill = fill2;
  if (dims & (e.beyond << 8)) e.fill = fill1;
  if (dims & e.beyond) e.fill = fill0;
  return e;
}

template <class T>
__device__ void write_as(const Element& e) {
  ((T*)e.out)[e.out_offset] = e.beyond ? (T)e.fill : ((const T*)e.in)[e.in_offset];
}

__device__ inline void write_element(const Element& e) {
  switch (e.size) {
    case 1: return write_as<char>(e);
    case 2: return write_as<short>(e);
    case 4: return write_as<int>(e);
    case 8: return write_as<i64>(e);
  }
}

// LOCATE finds element i of the launch in copy k, whose first element has the number start. Each use is a
// copy of the code, since choosing a View at run time would move all of them to slow local memory.
#define LOCATE(k, start) locate(i - start, out##k, in##k, fill0##k, fill1##k, fill2##k, fill3##k, dims##k, size##k)

// Each of these copies every in to its out, which has other lengths, and fills what in does not reach.

extern "C" __global__ void runner_resize1(COPY_PARAMS(A)) {
#pragma unroll 1
  for (i64 i = thread_index(); i < endA; i += thread_count()) write_element(LOCATE(A, 0));
}

extern "C" __global__ void runner_resize3(COPY_PARAMS(A), COPY_PARAMS(B), COPY_PARAMS(C)) {
#pragma unroll 1
  for (i64 i = thread_index(); i < endC; i += thread_count()) {
    write_element(i < endA ? LOCATE(A, 0) : i < endB ? LOCATE(B, endA) : LOCATE(C, endB));
  }
}

extern "C" __global__ void runner_resize8(COPY_PARAMS(A), COPY_PARAMS(B), COPY_PARAMS(C), COPY_PARAMS(D),
                                          COPY_PARAMS(E), COPY_PARAMS(F), COPY_PARAMS(G), COPY_PARAMS(H)) {
#pragma unroll 1
  for (i64 i = thread_index(); i < endH; i += thread_count()) {
    write_element(i < endA   ? LOCATE(A, 0)
                  : i < endB ? LOCATE(B, endA)
                  : i < endC ? LOCATE(C, endB)
                  : i < endD ? LOCATE(D, endC)
                  : i < endE ? LOCATE(E, endD)
                  : i < endF ? LOCATE(F, endE)
                  : i < endG ? LOCATE(G, endF)
                             : LOCATE(H, endG));
  }
}
