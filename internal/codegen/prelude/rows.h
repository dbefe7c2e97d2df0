// How the threads of a reduction share its rows. Nothing here depends on whether a warp has 32 threads or 64.
namespace gen {

// exchange returns the value of the thread whose number differs from this one's in the bit `step`, which is below 32.
template <class T>
GEN_INLINE T exchange(T v, int step) {
#ifdef __HIP__
  return __shfl_xor(v, step);
#else
  return __shfl_xor_sync(~0u, v, step);
#endif
}

// from_thread returns the value of one of the 32 threads in this one's run.
template <class T>
GEN_INLINE T from_thread(T v, int thread) {
#ifdef __HIP__
  return __shfl(v, thread, 32);
#else
  return __shfl_sync(~0u, v, thread);
#endif
}

// combine_run combines a run of Count threads, a power of two up to 32, and gives them all the same bits.
template <int Count, class T, class Combine>
GEN_INLINE T combine_run(T v, Combine combine) {
#pragma unroll
  for (int step = 1; step < Count; step *= 2) {
    const T other = exchange(v, step);
    const bool upper = threadIdx.x & step;
    v = combine(upper ? other : v, upper ? v : other);
  }
  return v;
}

// Rows deals a block of Threads out to rows, Lanes to each. If Across is set, adjacent threads have adjacent rows.
template <int Threads, int Lanes, bool Across>
struct Rows {
  static constexpr int count = Threads / Lanes;

  static GEN_INLINE int row() { return Across ? threadIdx.x % count : threadIdx.x / Lanes; }
  static GEN_INLINE int lane() { return Across ? threadIdx.x / count : threadIdx.x % Lanes; }

  // combine gives every lane of a row the combination of all their values. The whole block must call it.
  template <class T, class Combine>
  static GEN_INLINE T combine(T v, Combine f) {
    if constexpr (Across && Lanes > 1) {
      __shared__ T partial[Lanes][count];
      partial[lane()][row()] = v;
      __syncthreads();
      v = partial[0][row()];
      EACH(i, Lanes - 1) v = f(v, partial[i + 1][row()]);
      __syncthreads();  // the next call may overwrite partial
      return v;
    } else if constexpr (Lanes > 32) {
      constexpr int runs = Lanes / 32;
      __shared__ T partial[count][runs];
      v = combine_run<32>(v, f);
      if (lane() % 32 == 0) partial[row()][lane() / 32] = v;
      __syncthreads();
      v = partial[row()][lane() % runs];
      __syncthreads();
      return combine_run<runs>(v, f);
    } else {
      return combine_run<Lanes>(v, f);
    }
  }
};

}  // namespace gen
