// Helpers for kernels that Reprise launches. NVRTC, hipRTC, nvcc and hipcc all
// compile this file.
#ifndef REPRISE_H
#define REPRISE_H

#if defined(__HIP__) && !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif

// REPRISE_ASSERT yields its condition. If that is false it tells the host first, and never traps,
// so the kernel can still reach its barriers and write defined output. asserts is the kernel's
// last parameter, a reprise::Asserts.
//
//   out[i] = REPRISE_ASSERT(asserts, row < rows, "the row is out of range") ? table[row] : 0;
#define REPRISE_ASSERT(asserts, condition, message) \
  (__builtin_expect(!!(condition), 1) || reprise::fail(asserts, #condition, message, __FILE__, __LINE__, __func__))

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

// lanes_sum gives each run of Lanes threads its sum. Lanes is a power of two up to 32, so that it
// works at any warp size. Every thread of the warp must call it.
template <int Lanes>
__device__ float lanes_sum(float v) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) {
#ifdef __HIP__
    v += __shfl_xor(v, step);
#else
    v += __shfl_xor_sync(~0u, v, step);
#endif
  }
  return v;
}

// A Record is one failed assertion. It is free while its three counts are equal: a thread raises
// claimed and then complete, and the host raises released once it has read the rest.
struct Record {
  enum { Text = 128 };
  unsigned claimed, complete, released;
  unsigned ticket, node, line, thread[3], block[3];
  char condition[Text], message[Text], file[Text], function[Text];
};

// A Board is in mapped pinned memory. Its records follow it, and then the tickets' counts and routes.
struct Board {
  unsigned long long failed;
  // A launch may fill the first shared records. The rest are for launches' first failures.
  unsigned capacity, shared;
};

// A Route is where a launch reports to, and which launch it is. In a graph, number is the node and
// tickets[*replays] the replay's ticket; otherwise number is the ticket.
struct Route {
  Board* board;
  const volatile unsigned short* tickets;
  const volatile unsigned* replays;
  unsigned long long number;
};

// Asserts is an asserting kernel's last parameter. The route is in mapped pinned memory.
struct Asserts {
  const volatile Route* route;
};

// These need be atomic only among the device's threads. Over PCIe, CUDA offers no more than that.
#ifdef __HIP__
#define REPRISE_ATOMIC(op) atomic##op##_system
#else
#define REPRISE_ATOMIC(op) atomic##op
#endif

// put_text writes whole words, since each store crosses the bus. Of a text that is too long it
// keeps the beginning, or the tail.
__device__ inline void put_text(char* to, const char* text, bool tail) {
  int n = 0;
#pragma unroll 1
  while (text[n]) n++;
  if (n >= Record::Text) {
    if (tail) text += n - (Record::Text - 1);
    n = Record::Text - 1;
  }
  unsigned word = 0;
#pragma unroll 1
  for (int i = 0; i <= n; i++) {
    if (i < n) word |= (unsigned)(unsigned char)text[i] << i % 4 * 8;
    if (i % 4 == 3 || i == n) ((volatile unsigned*)to)[i / 4] = word, word = 0;
  }
}

// fail counts a failure, records it if there is room, and returns false. It is inlined because a
// kernel that can make a call takes longer to launch.
__device__ __attribute__((always_inline)) inline bool fail(Asserts asserts, const char* condition, const char* message,
                                                           const char* file, int line, const char* function) {
  if (!asserts.route) return false;
  const Route to = {asserts.route->board, asserts.route->tickets, asserts.route->replays, asserts.route->number};
  const unsigned capacity = to.board->capacity, ticket = to.replays ? to.tickets[*to.replays] : to.number;
  Record* records = (Record*)(to.board + 1);
  const unsigned long long earlier = REPRISE_ATOMIC(Add)((unsigned long long*)(records + capacity) + ticket, 1ULL);
  const unsigned room = earlier == 0 ? capacity : to.board->shared;
#pragma unroll 1
  for (unsigned tries = 0; earlier < room && tries < room; tries++) {
    Record* r = records + ((unsigned)earlier + tries) % room;
    const unsigned turn = *(volatile unsigned*)&r->released;
    if (REPRISE_ATOMIC(CAS)(&r->claimed, turn, turn + 1) != turn) continue;
    r->ticket = ticket, r->node = to.number, r->line = line;
    r->thread[0] = threadIdx.x, r->thread[1] = threadIdx.y, r->thread[2] = threadIdx.z;
    r->block[0] = blockIdx.x, r->block[1] = blockIdx.y, r->block[2] = blockIdx.z;
    put_text(r->condition, condition, false);
    put_text(r->message, message, false);
    put_text(r->file, file, true);
    put_text(r->function, function, true);
    __threadfence_system();
    *(volatile unsigned*)&r->complete = turn + 1;
    break;
  }
  __threadfence_system();
  REPRISE_ATOMIC(Add)(&to.board->failed, 1ULL);
  return false;
}
#undef REPRISE_ATOMIC

}  // namespace reprise

#endif
