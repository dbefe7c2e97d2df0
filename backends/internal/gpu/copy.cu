// The driver's own kernels.
#include "reprise.h"

using reprise::i64;

struct Transfer {
  char* dst;
  const char* src;
  i64 size;
};

struct Transfers {
  Transfer list[16];
};

struct alignas(16) Wide {
  unsigned words[4];
};

// copy_as moves whole Ts, and the bytes before and after them singly. The two
// addresses have the same remainder by sizeof(T).
template <class T>
__device__ void copy_as(Transfer t) {
  const i64 width = sizeof(T), first = reprise::thread_index();
  i64 head = -(i64)t.dst & (width - 1);
  if (head > t.size) head = t.size;
  const i64 count = (t.size - head) / width, tail = head + count * width;
#pragma unroll 1
  for (i64 i = first; i < count; i += reprise::thread_count()) ((T*)(t.dst + head))[i] = ((const T*)(t.src + head))[i];
  if (first < head) t.dst[first] = t.src[first];
  if (tail + first < t.size) t.dst[tail + first] = t.src[tail + first];
}

// The transfers are one parameter, so that a single node update retargets them all. Row y of the grid makes transfer y.
extern "C" __global__ void reprise_copy_many(Transfers transfers) {
  const Transfer t = transfers.list[blockIdx.y];
  const i64 skew = (i64)t.dst ^ (i64)t.src;
  if (skew % 16 == 0) {
    copy_as<Wide>(t);
  } else if (skew % 4 == 0) {
    copy_as<unsigned>(t);
  } else {
    copy_as<char>(t);
  }
}

// Neighbouring threads take neighbouring elements of the packed array, since that is across the bus.
template <class T>
__device__ void copy_strided(const reprise::View& strided, T* packed, i64 first, i64 count, bool gather) {
#pragma unroll 1
  for (i64 i = reprise::thread_index(); i < count; i += reprise::thread_count()) {
    T* element = (T*)strided.data + strided.offset(first + i);
    if (gather) {
      packed[i] = *element;
    } else {
      *element = packed[i];
    }
  }
}

extern "C" __global__ void reprise_copy_strided(reprise::View strided, void* packed, i64 first, i64 count, i64 width,
                                                i64 gather) {
  switch (width) {
    case 1: return copy_strided(strided, (char*)packed, first, count, gather);
    case 2: return copy_strided(strided, (short*)packed, first, count, gather);
    case 4: return copy_strided(strided, (int*)packed, first, count, gather);
    default: return copy_strided(strided, (i64*)packed, first, count, gather);
  }
}
