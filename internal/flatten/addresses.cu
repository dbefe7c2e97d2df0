struct Addresses {
  const void* entries[32];
};

extern "C" __global__ void reprise_write_addresses(const void** table, Addresses addresses, int count) {
  const int i = threadIdx.x;
  if (i < count) table[i] = addresses.entries[i];
}
