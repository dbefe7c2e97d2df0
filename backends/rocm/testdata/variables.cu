// Variables that the host reads and writes by their addresses.
__constant__ int factor = 1;

namespace counters {
__device__ int total = 100;
}

extern "C" __global__ void accumulate() { counters::total += factor; }
