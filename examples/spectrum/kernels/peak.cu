#include <cub/block/block_reduce.cuh>

// A Job is the kernel's one argument. Each row of spectra has that many bins, each a real and an imaginary part.
template <typename T>
struct Job {
  int* bin;
  T* power;
  const T* spectra;
  int bins;
};

template <typename T>
struct Peak {
  T power;
  int bin;
};

// Stronger picks the peak with more power, or else the lower one.
struct Stronger {
  template <typename T>
  __device__ Peak<T> operator()(const Peak<T>& a, const Peak<T>& b) const {
    return b.power > a.power || (b.power == a.power && b.bin < a.bin) ? b : a;
  }
};

// peak finds the strongest bin of each row, with one block for each.
template <typename T, int Threads>
__global__ void peak(Job<T> job) {
  using Reduce = cub::BlockReduce<Peak<T>, Threads>;
  __shared__ typename Reduce::TempStorage scratch;

  const T* row = job.spectra + 2ll * job.bins * blockIdx.x;
  Peak<T> best = {T(-1), 0};
  for (int bin = threadIdx.x; bin < job.bins; bin += Threads) {
    T real = row[2 * bin], imaginary = row[2 * bin + 1];
    best = Stronger()(best, Peak<T>{real * real + imaginary * imaginary, bin});
  }
  best = Reduce(scratch).Reduce(best, Stronger());
  if (threadIdx.x == 0) {
    job.bin[blockIdx.x] = best.bin;
    job.power[blockIdx.x] = best.power;
  }
}
