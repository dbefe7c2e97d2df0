// A vendor's libraries in miniature, for tests: CUDA's driver or, with -DHIP, HIP and
// hipRTC. It has two devices and a current one for each thread, and refuses any object
// that belongs to another. Work runs at once, and only the copy kernel does anything.
//
//   -DVERSION=n     the version that it reports
//   -DINIT=code     what initialisation returns
//   -DOLD           leaves out cuFuncGetParamInfo and the timing of events; -DBARE leaves out the graph calls too
//   -DSIGNALS       installs signal handlers, as LLVM does
//   -DLATE_SIGNALS  installs one for SIGINT at the first stream, module, launch and replay, and so on
//   -DNVRTC=n       is NVRTC too, and knows sm_n and sm_90
//   -DCAPABILITY=n  the first device's major compute capability
//   -DFREES_AT_SYNC frees an executable graph only when its last stream is synced, as HIP 6.2 does
//   -DFREE=n        the first device's free memory, in bytes
//   -DLOG="path"    gets a line for each context that is made or released
//   FAKE_FAIL=name:code  in the environment, fails the step of that name
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HIP
#define API(cuda, hip) int hip
#define NONE 0  // a thread starts on device 0
#define END ((void *)3)
#else
#define API(cuda, hip) int cuda
#define NONE -1
#define END NULL
#endif

#ifndef CAPABILITY
#define CAPABILITY 8
#endif

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_CONTEXT = 201, INVALID_HANDLE = 400, INVALIDATED = 901, WRONG_THREAD = 908 };

static __thread int current = NONE;
static atomic_int retains[2], live;

static void note(const char *what, int n) {
  FILE *log = fopen(LOG, "a");
  fprintf(log, "%s %d\n", what, n);
  fclose(log);
}

static int planted(const char *name) {
  const char *wish = getenv("FAKE_FAIL");
  size_t n = strlen(name);
  return wish && !strncmp(wish, name, n) && wish[n] == ':' ? atoi(wish + n + 1) : 0;
}

// CALLED tells cupti.c, if it has subscribed, of a call with that id and those parameters.
void (*fake_observer)(unsigned id, const uintptr_t *params);
#define CALLED(id, ...) if (fake_observer) fake_observer(id, (uintptr_t[]){__VA_ARGS__})

#define FAIL(name) if (planted(name)) return planted(name)

typedef struct { char *dst, *src; int64_t size; } transfer;
typedef struct { transfer list[16]; unsigned count; int type; } node;
enum { DISABLE_TIMING = 2 };
enum { ALLOC_NODE = 10, FREE_NODE = 11 };

// One type stands for streams, events, modules and graphs.
typedef struct object {
  int (*copy)(char *, char *, size_t, struct object *);  // how extras.c enqueues on a stream
  int device, destroyed;
  struct object *stream;  // the last that an event or an executable was on
  int unfreed;            // the destroyed executables that wait for this stream's sync
  const char *image;      // a module's code, which HIP keeps a pointer to, and its first byte
  char first_byte;
  const int *capturer;  // the capturing thread's own variable
  int timed, time;      // an event's: whether it has a time, and which recording that is
  int count, patches;
  node nodes[32];
  uintptr_t frontier;
} object;

static int bound(void) {
#ifdef HIP
  if (!atomic_exchange(&retains[current], 1)) note("context", current);
#endif
  return current >= 0 && retains[current] > 0;
}

#define BOUND if (!bound()) return NO_CONTEXT
#define OURS(o) BOUND; if (!(o) || (o)->destroyed || (o)->device != current) return INVALID_HANDLE

// HIP looks at the stream of an event that it is given.
#ifdef HIP
#define FOLLOW(event) if ((event)->stream && (event)->stream->destroyed) note("a destroyed stream was used", 0)
#else
#define FOLLOW(event)
#endif

static int create(object **made, const object *like) {
  BOUND;
  *made = calloc(1, sizeof **made);
  if (like) **made = *like;
  (*made)->device = current;
  live++;
  return 0;
}

static int destroy(object *o) {
  OURS(o);
  o->destroyed = 1;  // it is not freed, so that a later use shows
  if (--live == 0) note("live", 0);
  return 0;
}

static void die(int signal) { _Exit(128 + signal); }

#ifdef LATE_SIGNALS
#define FIRST_USE static int used; if (!used++) signal(SIGINT, die)
#else
#define FIRST_USE
#endif

#ifdef SIGNALS
__attribute__((constructor)) static void on_load(void) { signal(SIGSEGV, die); }
#endif

API(cuInit, hipInit)(unsigned flags) {
#ifdef SIGNALS
  signal(SIGUSR1, die);
#endif
  if (planted("tell")) note("current", current);
  FAIL("init");
  return INIT;
}
API(cuDriverGetVersion, hipRuntimeGetVersion)(int *version) { return *version = VERSION, 0; }
API(cuGetErrorName, hipDrvGetErrorName)(int code, const char **text) { return INVALID_VALUE; }
API(cuGetErrorString, hipDrvGetErrorString)(int code, const char **text) { return INVALID_VALUE; }
API(cuDeviceGetCount, hipGetDeviceCount)(int *count) { return *count = 2, 0; }
API(cuDeviceGet, hipDeviceGet)(int *device, int index) { return *device = index, 0; }
API(cuDeviceGetName, hipDeviceGetName)(char *name, int n, int device) { return snprintf(name, n, "Fake %d", device), 0; }
API(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)(char *id, int n, int device) { return snprintf(id, n, "0000:0%d:00.0", device), 0; }
API(cuDeviceGetUuid_v2, hipDeviceGetUuid)(char *uuid, int device) { return memset(uuid, 'a' + device, 16), 0; }
API(cuDeviceTotalMem_v2, hipDeviceTotalMem)(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }

#ifdef HIP
int hipGetDevice(int *device) { return *device = current, 0; }
int hipSetDevice(int device) { return current = device, 0; }
int hipGetDevicePropertiesR0600(char *properties, int device) {
  *(int *)(properties + 308) = device ? 32 : 64;
  *(int *)(properties + 664) = 1;  // it has PCIe atomics
  return strcpy(properties + 1160, device ? "gfx1100" : "gfx942:sramecc+:xnack-"), 0;
}

int amd_comgr_get_isa_count(size_t *count) { return *count = 2, 0; }
int amd_comgr_get_isa_name(size_t i, const char **name) { return *name = i ? "amdgcn-amd-amdhsa--gfx942" : "amdgcn-amd-amdhsa--gfx1100", 0; }
int hiprtcVersion(int *major, int *minor) { return *major = 9, *minor = 0, 0; }
int hiprtcCreateProgram(void **program) { return *program = program, 0; }
int hiprtcDestroyProgram(void) { return 0; }
int hiprtcCompileProgram(void) { return 0; }
int hiprtcGetProgramLogSize(void *program, size_t *size) { return *size = 0, 0; }
int hiprtcGetProgramLog(void) { return 0; }
int hiprtcGetCodeSize(void *program, size_t *size) { return *size = 1, 0; }
int hiprtcGetCode(void *program, char *code) { return *code = 'x', 0; }
#else
int cuDeviceGetAttribute(int *value, int id, int device) {
  return *value = id == 10 ? 32 : id == 75 ? CAPABILITY + device : 0, 0;
}
int cuCtxGetCurrent(uintptr_t *context) { return *context = current + 1, 0; }
int cuCtxSetCurrent(uintptr_t context) { return current = (int)context - 1, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *active = retains[device] > 0, 0; }
int cuDevicePrimaryCtxRetain(uintptr_t *context, int device) {
  FAIL("retain");
  note("context", device);
  return retains[device]++, *context = device + 1, 0;
}
int cuDevicePrimaryCtxRelease_v2(int device) { return note("release", device), retains[device]--, 0; }
// The address 1 is pinned and 2 is on the device. Every other is pageable.
int cuPointerGetAttributes(unsigned count, int *ids, int **values, uintptr_t addr) { return *values[0] = addr <= 2 ? addr : 0, 0; }
// A test makes another library's calls through this.
int fake_call(unsigned id, uintptr_t a, uintptr_t b, uintptr_t c) { CALLED(id, a, b, c); return 0; }
#ifndef OLD
int cuFuncGetParamInfo(void *function, size_t index, size_t *offset, size_t *size) {
  return planted("params") && index >= planted("params") ? INVALID_VALUE : (*offset = 144 * index, *size = 144, 0);
}
#endif
#ifdef NVRTC
int nvrtcVersion(int *major, int *minor) { return *major = VERSION / 1000, *minor = VERSION % 1000 / 10, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int *known) { return known[0] = NVRTC, known[1] = 90, 0; }
int nvrtcCreateProgram(void **program) { return *program = program, 0; }
int nvrtcDestroyProgram(void) { return 0; }
int nvrtcCompileProgram(void) { return 0; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { return *size = 0, 0; }
int nvrtcGetProgramLog(void) { return 0; }
// The code is the version of the compiler that made it.
int nvrtcGetCUBINSize(void *program, size_t *size) { return *size = 5, 0; }
int nvrtcGetCUBIN(void *program, char *code) { return sprintf(code, "%d", VERSION), 0; }
int nvrtcGetPTXSize(void *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(void *program, char *code) { return nvrtcGetCUBIN(program, code); }
#endif
#endif

#ifndef FREE
#define FREE 1000
#endif

// The free memory tells a test which device was current.
API(cuMemGetInfo_v2, hipMemGetInfo)(size_t *left, size_t *total) { BOUND; return *left = FREE + current, 0; }

API(cuMemAlloc_v2, hipMalloc)(char **memory, size_t size) {
  BOUND;
  if (size > 1 << 30) return OUT_OF_MEMORY;
  *memory = (char *)aligned_alloc(256, size + 256) + 256;
  (*memory)[-1] = current;
  return 0;
}
API(cuMemFree_v2, hipFree)(char *memory) {
  CALLED(245, (uintptr_t)memory);
  BOUND;
  return memory[-1] == current ? free(memory - 256), 0 : INVALID_VALUE;
}
API(cuMemHostAlloc, hipHostMalloc)(void **memory, size_t size, unsigned flags) { BOUND; return *memory = aligned_alloc(256, size), 0; }
API(cuMemFreeHost, hipHostFree)(void *memory) { BOUND; return free(memory), 0; }

static int enqueue_copy(char *dst, char *src, size_t size, object *stream);

API(cuStreamCreate, hipStreamCreateWithFlags)(object **stream, unsigned flags) {
  FIRST_USE;
  return create(stream, &(object){.copy = enqueue_copy});
}
API(cuStreamDestroy_v2, hipStreamDestroy)(object *stream) { return stream->capturer ? INVALID_VALUE : destroy(stream); }
API(cuStreamWaitEvent, hipStreamWaitEvent)(object *stream, object *event, unsigned flags) {
  OURS(stream);
  OURS(event);
  FOLLOW(event);
  return 0;
}
API(cuEventCreate, hipEventCreateWithFlags)(object **event, unsigned flags) {
  return create(event, &(object){.timed = !(flags & DISABLE_TIMING)});
}
API(cuEventDestroy_v2, hipEventDestroy)(object *event) { return destroy(event); }
API(cuEventRecord, hipEventRecord)(object *event, object *stream) {
  OURS(stream);
  OURS(event);
  static atomic_int timings;
  if (event->timed) event->time = ++timings;
  event->stream = stream;
  return 0;
}
#ifndef OLD
// Each timed event is reached a quarter of a millisecond after the one before.
API(cuEventElapsedTime, hipEventElapsedTime)(float *milliseconds, object *start, object *end) {
  OURS(start);
  OURS(end);
  FOLLOW(start);
  FOLLOW(end);
  if (!start->time || !end->time) return INVALID_HANDLE;
  *milliseconds = (end->time - start->time) * 0.25f;
  return 0;
}
#endif
API(cuEventQuery, hipEventQuery)(object *event) { OURS(event); FOLLOW(event); FAIL("event_query"); return 0; }
API(cuModuleLoadDataEx, hipModuleLoadDataEx)(object **module, const char *image) {
  FIRST_USE;
  FAIL("module_load");
  return create(module, &(object){.image = image, .first_byte = *image});
}
API(cuModuleUnload, hipModuleUnload)(object *module) {
#ifdef HIP
  if (*module->image != module->first_byte) note("a module's image was freed", 0);
#endif
  return destroy(module);
}
API(cuMemGetAddressRange_v2, hipMemGetAddressRange)(uintptr_t *base, size_t *size, uintptr_t addr) { return INVALID_VALUE; }
int cuFuncSetAttribute(uintptr_t function, int attribute, int value) { return INVALID_VALUE; }
API(cuModuleGetFunction, hipModuleGetFunction)(uintptr_t *function, object *module, const char *name) {
  OURS(module);
  return *function = strcmp(name, "reprise_copy_many") ? 2 : 1, 0;
}

static void run(const node *n) {
  for (unsigned i = 0; i < n->count; i++) memmove(n->list[i].dst, n->list[i].src, n->list[i].size);
}

static int submit(object *stream, node n) {
  OURS(stream);
  if (!stream->capturer) return run(&n), 0;
  FAIL("captured_work");
  stream->nodes[stream->count++] = n;
  stream->frontier = stream->count;
  return 0;
}

static int enqueue_copy(char *dst, char *src, size_t size, object *stream) {
  return submit(stream, (node){{{dst, src, size}}, 1});
}

// Only a test calls these two, as another library would. They give no memory.
API(cuMemAllocAsync, hipMallocAsync)(void *memory, size_t size, object *stream) {
  return submit(stream, (node){.type = ALLOC_NODE});
}
API(cuMemFreeAsync, hipFreeAsync)(void *memory, object *stream) { return submit(stream, (node){.type = FREE_NODE}); }

static int unpack(node *n, uintptr_t function, unsigned rows, void **extra) {
  if (!extra || extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] != END) return INVALID_VALUE;
  n->count = function == 1 ? rows : 0;
  memcpy(n->list, extra[1], n->count * sizeof(transfer));
  return 0;
}

#ifdef HIP
int hipMemcpyAsync(char *dst, char *src, size_t size, int kind, object *stream) {
#else
int cuMemcpyAsync(char *dst, char *src, size_t size, object *stream) {
#endif
  CALLED(306, (uintptr_t)dst, (uintptr_t)src, size);
  FIRST_USE;
  return enqueue_copy(dst, src, size, stream);
}
API(cuMemsetD8Async, hipMemsetD8Async)(char *dst, unsigned char value, size_t size, object *stream) {
  OURS(stream);
  return memset(dst, value, size), 0;
}
API(cuLaunchKernel, hipModuleLaunchKernel)(uintptr_t function, unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by,
                                           unsigned bz, unsigned shared, object *stream, void **params, void **extra) {
  FIRST_USE;
  node n = {0};
  return unpack(&n, function, y, extra) ?: submit(stream, n);
}

#ifndef BARE
API(cuStreamBeginCapture_v2, hipStreamBeginCapture)(object *stream, int mode) {
  OURS(stream);
  FAIL("capture_begin");
  return stream->capturer = &current, 0;
}
API(cuStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2)(object *stream, int *state, void *id, void *graph, uintptr_t **nodes, size_t *count) {
  OURS(stream);
  *state = planted("invalidate") ? 2 : 1;
  return *nodes = &stream->frontier, *count = stream->frontier != 0, 0;
}
API(cuStreamUpdateCaptureDependencies, hipStreamUpdateCaptureDependencies)(object *stream) { OURS(stream); return 0; }
API(cuStreamEndCapture, hipStreamEndCapture)(object *stream, object **graph) {
  OURS(stream);
  if (!stream->capturer) abort();  // HIP has crashed on a second end
  if (stream->capturer != &current) return WRONG_THREAD;
  stream->capturer = NULL;
  FAIL("capture_end");
  return planted("invalidate") || planted("captured_work") ? INVALIDATED : create(graph, stream);
}
API(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags)(object **exec, object *graph, uint64_t flags) {
  OURS(graph);
  FIRST_USE;
  FAIL("graph_instantiate");
  return create(exec, graph);
}
API(cuGraphGetNodes, hipGraphGetNodes)(object *graph, node **nodes, size_t *count) {
  OURS(graph);
  for (int i = 0; nodes && i < graph->count; i++) nodes[i] = &graph->nodes[i];
  return *count = graph->count, 0;
}
API(cuGraphNodeGetType, hipGraphNodeGetType)(node *n, int *type) { return *type = n->type, 0; }
API(cuGraphDestroy, hipGraphDestroy)(object *graph) { return destroy(graph); }
#ifdef FREES_AT_SYNC
static pthread_mutex_t freeing = PTHREAD_MUTEX_INITIALIZER;

int hipGraphExecDestroy(object *exec) {
  if (!exec->stream) return destroy(exec);
  FOLLOW(exec);
  pthread_mutex_lock(&freeing);
  exec->stream->unfreed++;
  pthread_mutex_unlock(&freeing);
  return 0;
}

int hipStreamSynchronize(object *stream) {
  OURS(stream);
  pthread_mutex_lock(&freeing);
  for (; stream->unfreed > 0; stream->unfreed--, live--) note("freed an executable", 1);
  pthread_mutex_unlock(&freeing);
  return 0;
}
#else
API(cuGraphExecDestroy, hipGraphExecDestroy)(object *exec) { return destroy(exec); }
#endif

#ifdef HIP
typedef struct { unsigned block[3]; void **extra; uintptr_t function; unsigned grid[3]; } node_params;
#else
typedef struct { uintptr_t function; unsigned grid[3], block[3], shared; void **params, **extra; } node_params;
#endif

API(cuGraphExecKernelNodeSetParams_v2, hipGraphExecKernelNodeSetParams)(object *exec, uintptr_t node, const node_params *p) {
  OURS(exec);
#ifdef HIP
  if (++exec->patches > 3000) return OUT_OF_MEMORY;
#endif
  return unpack(&exec->nodes[node - 1], p->function, p->grid[1], p->extra);
}
API(cuGraphLaunch, hipGraphLaunch)(object *exec, object *stream) {
  OURS(exec);
  OURS(stream);
  FIRST_USE;
  exec->stream = stream;
  for (int i = 0; i < exec->count; i++) run(&exec->nodes[i]);
  return 0;
}
#endif
