//go:build cgo && cuda

#include "fft.h"

#include <dlfcn.h>

enum { CUFFT_C2C = 0x29, CUFFT_FORWARD = -1, STREAM_NON_BLOCKING = 1, CAPTURE_THREAD_LOCAL = 1 };

static struct {
  int (*cufftCreate)(int *);
  int (*cufftSetAutoAllocation)(int, int);
  int (*cufftMakePlan1d)(int, int, int, int, size_t *);
  int (*cufftSetStream)(int, uintptr_t);
  int (*cufftSetWorkArea)(int, uint64_t);
  int (*cufftExecC2C)(int, uint64_t, uint64_t, int);
  int (*cufftDestroy)(int);

  int (*cuStreamCreate)(uintptr_t *, unsigned);
  int (*cuStreamBeginCapture_v2)(uintptr_t, int);
  int (*cuStreamEndCapture)(uintptr_t, uintptr_t *);
  int (*cuStreamSynchronize)(uintptr_t);
  int (*cuStreamDestroy_v2)(uintptr_t);
  int (*cuGraphInstantiateWithFlags)(uintptr_t *, uintptr_t, unsigned long long);
  int (*cuGraphLaunch)(uintptr_t, uintptr_t);
  int (*cuGraphDestroy)(uintptr_t);
  int (*cuGraphExecDestroy)(uintptr_t);
} api;

static const fft_status ok;

#define FIND(library, name)                      \
  do {                                           \
    *(void **)&api.name = dlsym(library, #name); \
    if (!api.name) return dlerror();             \
  } while (0)

#define TRY(name, ...)                               \
  do {                                               \
    int code = api.name(__VA_ARGS__);                \
    if (code != 0) return (fft_status){#name, code}; \
  } while (0)

const char *fft_load(const char *file) {
  void *cufft = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (!cufft) return dlerror();
  FIND(cufft, cufftCreate);
  FIND(cufft, cufftSetAutoAllocation);
  FIND(cufft, cufftMakePlan1d);
  FIND(cufft, cufftSetStream);
  FIND(cufft, cufftSetWorkArea);
  FIND(cufft, cufftExecC2C);
  FIND(cufft, cufftDestroy);

  void *cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!cuda) return dlerror();
  FIND(cuda, cuStreamCreate);
  FIND(cuda, cuStreamBeginCapture_v2);
  FIND(cuda, cuStreamEndCapture);
  FIND(cuda, cuStreamSynchronize);
  FIND(cuda, cuStreamDestroy_v2);
  FIND(cuda, cuGraphInstantiateWithFlags);
  FIND(cuda, cuGraphLaunch);
  FIND(cuda, cuGraphDestroy);
  FIND(cuda, cuGraphExecDestroy);
  return NULL;
}

fft_status fft_plan(int *plan, int length, int batch, size_t *workspace_bytes) {
  TRY(cufftCreate, plan);
  TRY(cufftSetAutoAllocation, *plan, 0);
  TRY(cufftMakePlan1d, *plan, length, CUFFT_C2C, batch, workspace_bytes);
  return ok;
}

fft_status fft_forward(int plan, uintptr_t stream, uint64_t in, uint64_t out, uint64_t workspace) {
  TRY(cufftSetStream, plan, stream);
  TRY(cufftSetWorkArea, plan, workspace);
  TRY(cufftExecC2C, plan, in, out, CUFFT_FORWARD);
  return ok;
}

fft_status fft_destroy(int plan) {
  TRY(cufftDestroy, plan);
  return ok;
}

fft_status fft_peer_add(fft_peer *peer, int plan, uint64_t in, uint64_t out, uint64_t workspace) {
  if (peer->count == FFT_MAX_GRAPHS) return (fft_status){"fft_peer_add", peer->count};
  if (!peer->stream) TRY(cuStreamCreate, &peer->stream, STREAM_NON_BLOCKING);
  uintptr_t graph;
  TRY(cuStreamBeginCapture_v2, peer->stream, CAPTURE_THREAD_LOCAL);
  fft_status status = fft_forward(plan, peer->stream, in, out, workspace);
  int ended = api.cuStreamEndCapture(peer->stream, &graph);
  if (status.call) return status;
  if (ended != 0) return (fft_status){"cuStreamEndCapture", ended};
  TRY(cuGraphInstantiateWithFlags, &peer->graphs[peer->count], graph, 0);
  peer->count++;
  TRY(cuGraphDestroy, graph);
  return ok;
}

fft_status fft_peer_run(const fft_peer *peer, int inputs, int launches) {
  for (int i = 0; i < launches; i++) TRY(cuGraphLaunch, peer->graphs[i % inputs], peer->stream);
  TRY(cuStreamSynchronize, peer->stream);
  return ok;
}

fft_status fft_peer_destroy(const fft_peer *peer) {
  for (int i = 0; i < peer->count; i++) TRY(cuGraphExecDestroy, peer->graphs[i]);
  if (peer->stream) TRY(cuStreamDestroy_v2, peer->stream);
  return ok;
}
