#ifndef REPRISE_BENCH_FFT_H
#define REPRISE_BENCH_FFT_H

#include <stddef.h>
#include <stdint.h>

// An fft_status names the call that failed, or has a null name.
typedef struct {
  const char *call;
  int code;
} fft_status;

enum { FFT_MAX_GRAPHS = 16 };

// An fft_peer has a graph for each input.
typedef struct {
  uintptr_t stream;
  uintptr_t graphs[FFT_MAX_GRAPHS];
  int count;
} fft_peer;

// fft_load returns null, or why it could not load cuFFT from that file.
const char *fft_load(const char *file);

fft_status fft_plan(int *plan, int length, int batch, size_t *workspace_bytes);
fft_status fft_forward(int plan, uintptr_t stream, uint64_t in, uint64_t out, uint64_t workspace);
fft_status fft_destroy(int plan);

fft_status fft_peer_add(fft_peer *peer, int plan, uint64_t in, uint64_t out, uint64_t workspace);
fft_status fft_peer_run(const fft_peer *peer, int inputs, int launches);
fft_status fft_peer_destroy(const fft_peer *peer);

#endif
