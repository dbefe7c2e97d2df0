#ifndef SPECTRUM_FFT_H
#define SPECTRUM_FFT_H

#include <stddef.h>
#include <stdint.h>

// fft_load returns null, or why it could not load cuFFT from that file. The other functions return a cufftResult.
const char *fft_load(const char *file);

int fft_plan(int *plan, int length, int rows, size_t *workspace_bytes);
int fft_enqueue(int plan, uintptr_t stream, uint64_t signals, uint64_t spectra, uint64_t workspace);
int fft_destroy(int plan);

#endif
