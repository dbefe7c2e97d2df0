#include <stdint.h>

#include <cfloat>
#include <climits>
#include <cmath>
#include <cub/cub.cuh>
#include <cuda/std/cstdint>
#include <limits>
#include <type_traits>

template <class T, int Threads>
__global__ void reduce(T* out, const T* x) {
  static_assert(std::is_same<int64_t, cuda::std::int64_t>::value && std::numeric_limits<T>::max() == FLT_MAX, "");
  using Reduce = cub::BlockReduce<T, Threads>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum = Reduce(storage).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) *out = sum;
}
