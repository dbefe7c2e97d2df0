// Go needs its own signal handlers, and needs any other to run on the signal stack. A
// vendor's library knows neither, so the calls in which one may install a handler are
// made under KEEP_SIGNALS, which puts things right when the function returns.
//
// That takes over a hundred system calls. GPU_CALL does it for the first call of each function,
// since a library starts its parts lazily. A function that loads code each time does it itself.
#ifndef REPRISE_GPU_SIGNALS_H
#define REPRISE_GPU_SIGNALS_H

#include <signal.h>

typedef struct {
  struct sigaction actions[NSIG];
} gpu_signals;

void gpu_signals_save(gpu_signals *saved);
void gpu_signals_restore(const gpu_signals *saved);

#define KEEP_SIGNALS()                                               \
  __attribute__((cleanup(gpu_signals_restore))) gpu_signals signals_; \
  gpu_signals_save(&signals_)

// These two bracket a function's first call, and the second sets *called. The first returns NULL if memory runs out.
gpu_signals *gpu_first_call_begin(void);
void gpu_first_call_end(gpu_signals *saved, const unsigned char *called);

#endif
