// Its Go twin is in pad.go.
#include "reprise.h"

using namespace reprise;

template <class T>
__device__ void resize(const View& out, const View& in, int dim, T fill, i64 n) {
  i64 inner = 1;
  for (int d = dim + 1; d < out.rank; d++) inner *= out.shape[d];
  const i64 wide = out.shape[dim] * inner, narrow = in.shape[dim] * inner;
  for (i64 i = thread_index(); i < n; i += thread_count()) {
    ((T*)out.data)[out.offset(i)] = i % wide < narrow ? ((const T*)in.data)[in.offset(i / wide * narrow + i % wide)] : fill;
  }
}

// Copies in to out, which has another length along dim, and fills what in does not reach.
extern "C" __global__ void runner_resize(View out, View in, int dim, i64 fill, i64 n) {
  switch (reprise_dtype::size_of(out.dtype)) {
    case 1: return resize<char>(out, in, dim, fill, n);
    case 2: return resize<short>(out, in, dim, fill, n);
    case 4: return resize<int>(out, in, dim, fill, n);
    case 8: return resize<i64>(out, in, dim, fill, n);
  }
}
