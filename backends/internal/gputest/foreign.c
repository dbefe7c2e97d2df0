//go:build cgo && (cuda || rocm)

#include "foreign.h"

#include <dlfcn.h>
#include <stddef.h>

// On x86-64 and arm64 every such argument takes one word, and spare ones do no harm.
typedef int (*by_words)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

int gputest_call(const char *library, const char *function, const uint64_t a[GPUTEST_MAX_ARGS]) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  by_words f = handle ? (by_words)dlsym(handle, function) : NULL;
  return f ? f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]) : -1;
}
