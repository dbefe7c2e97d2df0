// Helpers for kernels that Reprise launches. NVRTC, hipRTC, nvcc and hipcc all
// compile this file, and it includes nothing.
#ifndef REPRISE_H
#define REPRISE_H

namespace reprise {

typedef long long i64;

enum DType { Float32 = 1, Float16, BFloat16, Int32, Int64, Uint8 };

enum { MaxRank = 8 };

__device__ inline float from_f16(unsigned short bits) {
#ifdef __HIP__
  return (float)__builtin_bit_cast(_Float16, bits);
#else
  float v;
  asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(bits));
  return v;
#endif
}

__device__ inline unsigned short to_f16(float v) {
#ifdef __HIP__
  return __builtin_bit_cast(unsigned short, (_Float16)v);
#else
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(v));
  return bits;
#endif
}

__device__ inline float from_bf16(unsigned short bits) { return __uint_as_float((unsigned)bits << 16); }

__device__ inline unsigned short to_bf16(float v) {
  unsigned bits = __float_as_uint(v);
  if (v != v) return bits >> 16 | 0x40;  // rounding could carry a NaN into infinity
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// load reads element i of an array of any floating-point type.
__device__ inline float load(const void* data, int dtype, i64 i) {
  if (dtype == Float32) return ((const float*)data)[i];
  unsigned short bits = ((const unsigned short*)data)[i];
  return dtype == Float16 ? from_f16(bits) : from_bf16(bits);
}

// store writes element i of an array of any floating-point type.
__device__ inline void store(void* data, int dtype, i64 i, float v) {
  if (dtype == Float32) {
    ((float*)data)[i] = v;
  } else {
    ((unsigned short*)data)[i] = dtype == Float16 ? to_f16(v) : to_bf16(v);
  }
}

// These round as written: a compiler never contracts them into a fused multiply-add.
#ifdef __HIP__
#define REPRISE_EXACT(name, op, intrinsic) \
  __device__ inline float name(float a, float b) { _Pragma("clang fp contract(off)") return a op b; }
#else
#define REPRISE_EXACT(name, op, intrinsic) \
  __device__ inline float name(float a, float b) { return intrinsic(a, b); }
#endif
REPRISE_EXACT(add, +, __fadd_rn)
REPRISE_EXACT(sub, -, __fsub_rn)
REPRISE_EXACT(mul, *, __fmul_rn)
#undef REPRISE_EXACT

// A Pack is N adjacent elements of a floating-point type, moved by one load or store.
template <int Type, int N>
struct alignas(N * 2) Pack {
  unsigned short bits[N];
  __device__ float get(int i) const { return Type == Float16 ? from_f16(bits[i]) : from_bf16(bits[i]); }
  __device__ void set(int i, float v) { bits[i] = Type == Float16 ? to_f16(v) : to_bf16(v); }
};

template <int N>
struct alignas(N * 4) Pack<Float32, N> {
  float values[N];
  __device__ float get(int i) const { return values[i]; }
  __device__ void set(int i, float v) { values[i] = v; }
};

// rounded returns v as that type holds it.
template <int Type>
__device__ float rounded(float v) {
  Pack<Type, 1> pack;
  pack.set(0, v);
  return pack.get(0);
}

// start_next lets the next kernel start early, and await_inputs waits for the previous one to
// finish. They do nothing before sm_90, or between kernels that are not started early. What a
// kernel does between the two, such as reading its parameters, is off the critical path.
#if !defined(__HIP__) && __CUDA_ARCH__ >= 900
__device__ inline void start_next() { asm volatile("griddepcontrol.launch_dependents;"); }
__device__ inline void await_inputs() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#else
__device__ inline void start_next() {}
__device__ inline void await_inputs() {}
#endif

// A View is how a strided parameter arrives. Strides count elements.
struct View {
  void* data;
  int dtype;
  short rank, contiguous;
  i64 shape[MaxRank], strides[MaxRank];

  // offset locates the i-th element in row-major order.
  __device__ i64 offset(i64 i) const {
    if (contiguous) return i;
    i64 at = 0;
#pragma unroll 1
    for (int d = rank - 1; d > 0; d--) {
      i64 rest = i / shape[d];
      at += (i - rest * shape[d]) * strides[d];
      i = rest;
    }
    return at + i * strides[0];
  }

  __device__ float get(i64 i) const { return load(data, dtype, offset(i)); }
  __device__ void set(i64 i, float v) const { store(data, dtype, offset(i), v); }
};

// The calling thread's place in a one-dimensional grid, and the grid's size.
__device__ inline i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return (i64)gridDim.x * blockDim.x; }

// block_reduce combines one value from each thread of a block of Threads, a
// power of two, and gives every thread the result. It assumes no warp size.
template <int Threads, class T, class Combine>
__device__ T block_reduce(T v, Combine combine) {
  __shared__ T partial[Threads];
  partial[threadIdx.x] = v;
  __syncthreads();
  for (int half = Threads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + half]);
    __syncthreads();
  }
  v = partial[0];
  __syncthreads();  // the next call may overwrite partial
  return v;
}

}  // namespace reprise

#endif
