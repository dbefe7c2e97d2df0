// Turns a __global__ function into a HostKernel, which reads its arguments from a packed buffer.
#pragma once

#include <stddef.h>
#include <string.h>

#include <utility>

#include "abi.h"

// The compile script links every `extern __shared__` array to this one.
extern "C" {
alignas(256) thread_local char standin_dynamic_shared[standin::shared_memory_bytes];
}

namespace standin {

inline thread_local const Thread* current;

// offset_of returns where the argument at that index begins. Past the last one, it returns where they end.
template <class... Arguments>
constexpr size_t offset_of(size_t index) {
  const size_t sizes[] = {sizeof(Arguments)..., 0};
  const size_t alignments[] = {alignof(Arguments)..., 1};
  size_t offset = 0;
  for (size_t i = 0; i < index; i++) {
    offset += sizes[i];
    offset = (offset + alignments[i + 1] - 1) / alignments[i + 1] * alignments[i + 1];
  }
  return offset;
}

template <auto Kernel, class... Arguments, size_t... Index>
void call(const char* packed, std::index_sequence<Index...>) {
  Kernel(*(const Arguments*)(packed + std::integral_constant<size_t, offset_of<Arguments...>(Index)>())...);
}

template <auto Kernel, class... Arguments>
void run_thread(const Thread* thread) {
  current = thread;
  call<Kernel, Arguments...>(thread->arguments, std::index_sequence_for<Arguments...>());
}

inline char* dynamic_shared_memory() { return standin_dynamic_shared; }

template <auto Kernel, class... Arguments>
constexpr HostKernel describe(void (*)(Arguments...)) {
  return {run_thread<Kernel, Arguments...>, offset_of<Arguments...>(sizeof...(Arguments)), dynamic_shared_memory};
}

}  // namespace standin

// What follows the entry point's name is an expression for the kernel, which may have commas.
#define STANDIN_EXPORT(name, ...)                                                                     \
  extern "C" __attribute__((visibility("default"))) const standin::HostKernel standin_kernel_##name = \
      standin::describe<__VA_ARGS__>(__VA_ARGS__);
