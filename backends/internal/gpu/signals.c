//go:build cgo && (cuda || rocm)

#define _GNU_SOURCE
#include "signals.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool has_handler(const struct sigaction *action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

// Go's runtime is linked into the same object as this file.
static bool is_ours(const struct sigaction *action) {
  Dl_info handler, here;
  return dladdr((void *)action->sa_handler, &handler) && dladdr((void *)is_ours, &here) &&
         handler.dli_fbase == here.dli_fbase;
}

void gpu_signals_save(gpu_signals *saved) {
  memset(saved, 0, sizeof *saved);
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &saved->actions[signal]);
}

void gpu_signals_restore(const gpu_signals *saved) {
  for (int signal = 1; signal < NSIG; signal++) {
    const struct sigaction *before = &saved->actions[signal];
    struct sigaction now;
    if (sigaction(signal, NULL, &now) || !has_handler(&now)) continue;
    if (now.sa_handler != before->sa_handler && has_handler(before) && is_ours(before)) {
      sigaction(signal, before, NULL);
    } else if (!(now.sa_flags & SA_ONSTACK)) {
      now.sa_flags |= SA_ONSTACK;
      sigaction(signal, &now, NULL);
    }
  }
}

gpu_signals *gpu_first_call_begin(void) {
  gpu_signals *saved = malloc(sizeof *saved);
  if (saved) gpu_signals_save(saved);
  return saved;
}

void gpu_first_call_end(gpu_signals *saved, const unsigned char *called) {
  gpu_signals_restore(saved);
  free(saved);
  // The flag is the one part of a table that changes.
  __atomic_store_n((unsigned char *)called, 1, __ATOMIC_RELAXED);
}
