// busy keeps one thread of an NVIDIA GPU busy for a time.
extern "C" __global__ void busy(float* out, long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while ((long long)(now - start) < nanoseconds);
  *out = 1;
}
