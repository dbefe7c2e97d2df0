// Uses what the stand-in supplies of HIP's language. Each kernel runs as blocks of 128 threads.

extern "C" __global__ void shuffles(int* out) {
  const int t = threadIdx.x;
  int* row = out + 5 * t;
  row[0] = __shfl(t, 3, 16);
  row[1] = __shfl_xor(t, 5);
  row[2] = __shfl_up(t, 2, 8);
  row[3] = __shfl_down(t, 2, 8);
  row[4] = __popcll(__ballot(t % 4 == 0)) * 4 == warpSize;
}

namespace tiles {

template <class T>
__device__ T* of() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return (T*)bytes;
}

}  // namespace tiles

// Two differently declared arrays must be the same memory.
extern "C" __global__ void reverse(int* out) {
  extern __shared__ int words[];
  words[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = tiles::of<int>()[blockDim.x - 1 - threadIdx.x];
}

extern "C" __global__ void arithmetic(int* out) {
  const int t = threadIdx.x;
  atomicAdd(&out[0], t);
  atomicMin(&out[1], -t);
  atomicMax(&out[2], t);
  atomicOr(&out[3], t);
  if (t != 0) return;
  ((uint4*)out)[1] = {__umulhi(1u << 31, 10), (unsigned)__float_as_int(1), sizeof(float4), alignof(float2)};
  atomicExch(&out[8], 9);
}
