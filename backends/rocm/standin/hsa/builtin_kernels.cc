// The kernels' parameters changed in HIP 6.2. STANDIN_HIP_VERSION is major × 100 + minor.
#include "builtin_kernels.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace {

// repeat fills a range with copies of a pattern, doubling what it has written each time.
void repeat(char* begin, char* end, const char* pattern, size_t pattern_bytes) {
  if (end <= begin) return;
  const size_t total = end - begin;
  size_t done = std::min(pattern_bytes, total);
  memcpy(begin, pattern, done);
  for (; done < total; done *= 2) memcpy(begin + done, begin, std::min(done, total - done));
}

#if STANDIN_HIP_VERSION >= 602

struct Fill {
  char* begin;
  const char* pattern;
  uint32_t pattern_elements, element_bytes;
  char* end;

  void run() const { repeat(begin, end, pattern, pattern_elements * element_bytes); }
};

struct Copy {
  const char* from;
  char* to;
  uint64_t bytes;

  void run() const { memmove(to, from, bytes); }
};

#else

struct Fill {
  char* buffers[5];  // one is set: that at index i has elements of 2^i bytes
  const char* pattern;
  uint32_t pattern_elements;
  uint64_t first_element;
  char* end;

  void run() const {
    int i = 4;
    while (i > 0 && !buffers[i]) i--;
    repeat(buffers[i] + (first_element << i), end, pattern, pattern_elements << i);
  }
};

struct Copy {
  const char* from;
  char* to;
  uint64_t from_offset, to_offset, bytes;

  void run() const { memmove(to + to_offset, from + from_offset, bytes); }
};

#endif

struct AlignedCopy {
  const char* from;
  char* to;
  uint64_t from_element, to_element, elements;
  uint32_t element_bytes;

  void run() const {
    memmove(to + to_element * element_bytes, from + from_element * element_bytes, elements * element_bytes);
  }
};

template <class Arguments>
void run(const char* packed) {
  ((const Arguments*)packed)->run();
}

}  // namespace

standin::BuiltinKernel standin::find_builtin(const std::string& name) {
  if (name == "__amd_rocclr_fillBufferAligned") return run<Fill>;
  if (name == "__amd_rocclr_copyBuffer") return run<Copy>;
  if (name == "__amd_rocclr_copyBufferAligned") return run<AlignedCopy>;
  if (name == "__amd_rocclr_initHeap") return [](const char*) {};  // kernels here have no heap
  if (name == "__amd_rocclr_gwsInit") return [](const char*) {};   // nor a barrier across blocks
  return nullptr;
}
