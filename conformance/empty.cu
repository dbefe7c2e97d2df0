// A kernel that any working compiler accepts.
extern "C" __global__ void empty() {}
