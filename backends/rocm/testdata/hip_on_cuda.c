// HIP and hipRTC, forwarded to CUDA and NVRTC, for tests only. With it the rocm backend's
// own code runs real kernels on an NVIDIA GPU. That proves nothing about ROCm.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// On x86-64 and arm64 every argument here takes one word, and spare ones do no harm.
typedef uintptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word);

static void *cuda, *nvrtc;

__attribute__((constructor)) static void open_libraries(void) {
  cuda = dlopen("libcuda.so.1", RTLD_NOW);
  nvrtc = dlopen("libnvrtc.so.13", RTLD_NOW) ?: dlopen("libnvrtc.so.12", RTLD_NOW);
}

enum { INVALID_VALUE = 1, NO_DEVICE = 100 };

#define WORDS(a, b, c, d, e, f, g, h, i, j, k, ...) \
  (word)(a), (word)(b), (word)(c), (word)(d), (word)(e), (word)(f), (word)(g), (word)(h), (word)(i), (word)(j), (word)(k)
#define CALL(library, name, ...)                                   \
  ({                                                               \
    static function real;                                          \
    if (!real && library) real = (function)dlsym(library, #name);  \
    real ? real(WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)) : NO_DEVICE; \
  })

// As in HIP, a thread starts on device 0, and a device gets its context at first use.
static __thread int current;

static int bind(void) {
  static word contexts[64];
  int code = contexts[current] ? 0 : CALL(cuda, cuDevicePrimaryCtxRetain, &contexts[current], current);
  return code ?: CALL(cuda, cuCtxSetCurrent, contexts[current]);
}

#define PARAMS word a, word b, word c, word d, word e, word f
#define PLAIN(library, hip, name) int hip(PARAMS) { return CALL(library, name, a, b, c, d, e, f); }
#define BOUND(hip, name) int hip(PARAMS) { return bind() ?: CALL(cuda, name, a, b, c, d, e, f); }

PLAIN(cuda, hipInit, cuInit)
PLAIN(cuda, hipDrvGetErrorName, cuGetErrorName)
PLAIN(cuda, hipDrvGetErrorString, cuGetErrorString)
PLAIN(cuda, hipGetDeviceCount, cuDeviceGetCount)
PLAIN(cuda, hipDeviceGet, cuDeviceGet)
PLAIN(cuda, hipDeviceGetName, cuDeviceGetName)
PLAIN(cuda, hipDeviceGetUuid, cuDeviceGetUuid_v2)
PLAIN(cuda, hipDeviceGetPCIBusId, cuDeviceGetPCIBusId)
PLAIN(cuda, hipDeviceTotalMem, cuDeviceTotalMem_v2)
BOUND(hipMemGetInfo, cuMemGetInfo_v2)
BOUND(hipMalloc, cuMemAlloc_v2)
BOUND(hipFree, cuMemFree_v2)
BOUND(hipHostFree, cuMemFreeHost)
BOUND(hipMemsetD8Async, cuMemsetD8Async)
BOUND(hipStreamCreateWithFlags, cuStreamCreate)
BOUND(hipStreamDestroy, cuStreamDestroy_v2)
BOUND(hipStreamWaitEvent, cuStreamWaitEvent)
BOUND(hipEventCreateWithFlags, cuEventCreate)
BOUND(hipEventDestroy, cuEventDestroy_v2)
BOUND(hipEventRecord, cuEventRecord)
BOUND(hipEventQuery, cuEventQuery)
BOUND(hipModuleLoadDataEx, cuModuleLoadDataEx)
BOUND(hipModuleUnload, cuModuleUnload)
BOUND(hipMemGetAddressRange, cuMemGetAddressRange_v2)
BOUND(hipModuleGetFunction, cuModuleGetFunction)
BOUND(hipStreamBeginCapture, cuStreamBeginCapture_v2)
BOUND(hipStreamEndCapture, cuStreamEndCapture)
BOUND(hipStreamGetCaptureInfo_v2, cuStreamGetCaptureInfo_v2)
BOUND(hipStreamUpdateCaptureDependencies, cuStreamUpdateCaptureDependencies)
BOUND(hipGraphDestroy, cuGraphDestroy)
BOUND(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags)
BOUND(hipGraphExecDestroy, cuGraphExecDestroy)
BOUND(hipGraphLaunch, cuGraphLaunch)

int hipRuntimeGetVersion(int *version) { return *version = 60300000, 0; }
int hipGetDevice(int *device) { return *device = current, 0; }
int hipSetDevice(int device) { return current = device, 0; }

// The architecture's name is made up, so that no report can pass for an AMD GPU's.
int hipGetDevicePropertiesR0600(char *properties, int device) {
  *(int *)(properties + 308) = 32;
  return strcpy(properties + 1160, "hip-on-cuda:feature+"), 0;
}

int hipHostMalloc(void **memory, size_t size, unsigned flags) {
  return bind() ?: CALL(cuda, cuMemHostAlloc, memory, size, flags & ~0x40000000);
}

int hipMemcpyAsync(word dst, word src, size_t size, int kind, word stream) {
  return kind != 4 ? INVALID_VALUE : bind() ?: CALL(cuda, cuMemcpyAsync, dst, src, size, stream);
}

// HIP ends the list of extra options with 3, and CUDA with 0.
#define ENDS_WRONGLY(extra) ((extra) && (extra)[4] != (void *)3)
#define EXTRA(extra) ((extra) ? (void *[]){(extra)[0], (extra)[1], (extra)[2], (extra)[3], NULL} : NULL)

int hipModuleLaunchKernel(word f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                          word stream, void **params, void **extra) {
  if (ENDS_WRONGLY(extra)) return INVALID_VALUE;
  void **ended = EXTRA(extra);
  return bind() ?: CALL(cuda, cuLaunchKernel, f, gx, gy, gz, bx, by, bz, shared, stream, params, ended);
}

typedef struct { unsigned x, y, z; } dim3;
typedef struct { dim3 block; void **extra; word f; dim3 grid; void **params; unsigned shared; } hip_node;
typedef struct { word f; dim3 grid, block; unsigned shared; void **params, **extra; word kernel, context; } cuda_node;

int hipGraphExecKernelNodeSetParams(word exec, word node, const hip_node *p) {
  if (ENDS_WRONGLY(p->extra)) return INVALID_VALUE;
  cuda_node n = {p->f, p->grid, p->block, p->shared, p->params, EXTRA(p->extra)};
  return bind() ?: CALL(cuda, cuGraphExecKernelNodeSetParams_v2, exec, node, &n);
}

PLAIN(nvrtc, hiprtcVersion, nvrtcVersion)
PLAIN(nvrtc, hiprtcCreateProgram, nvrtcCreateProgram)
PLAIN(nvrtc, hiprtcDestroyProgram, nvrtcDestroyProgram)
PLAIN(nvrtc, hiprtcGetProgramLogSize, nvrtcGetProgramLogSize)
PLAIN(nvrtc, hiprtcGetProgramLog, nvrtcGetProgramLog)
PLAIN(nvrtc, hiprtcGetCodeSize, nvrtcGetCUBINSize)
PLAIN(nvrtc, hiprtcGetCode, nvrtcGetCUBIN)

int amd_comgr_get_isa_count(size_t *count) { return *count = 1, 0; }
int amd_comgr_get_isa_name(size_t index, const char **name) { return *name = "amdgcn-amd-amdhsa--hip-on-cuda", 0; }

int hiprtcCompileProgram(word program, int count, const char **options) {
  if (count < 1 || strcmp(options[0], "--offload-arch=hip-on-cuda")) return INVALID_VALUE;
  int major = 0, minor = 0;
  CALL(cuda, cuDeviceGetAttribute, &major, 75, 0);
  CALL(cuda, cuDeviceGetAttribute, &minor, 76, 0);
  char architecture[64];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d%d", major, minor);
  const char *ours[] = {architecture, "--std=c++17"};
  return CALL(nvrtc, nvrtcCompileProgram, program, 2, ours);
}
