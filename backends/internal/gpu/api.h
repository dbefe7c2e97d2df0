// The vendors' entry points, under neutral names, and a table to hold them.
#ifndef REPRISE_GPU_API_H
#define REPRISE_GPU_API_H

#include <stddef.h>
#include <stdint.h>

#include "signals.h"

// Handles are opaque, and Go must not take them for pointers of its own.
typedef uintptr_t gpu_handle;
typedef unsigned long long gpu_addr;

// CUDA_KERNEL_NODE_PARAMS_v2.
typedef struct {
  gpu_handle function;
  unsigned grid[3], block[3], shared;
  void **params, **extra;
  gpu_handle kernel, context;
} gpu_node_params;

// CUlaunchAttribute, with the kinds of value that we use.
typedef struct {
  int id;
  union {
    int flag;
    unsigned extent[3];
    uint64_t padding[8];
  } value;
} gpu_launch_attribute;

// CUlaunchConfig.
typedef struct {
  unsigned grid[3], block[3], shared;
  gpu_handle stream;
  gpu_launch_attribute *attributes;
  unsigned attribute_count;
} gpu_launch_config;

// hipKernelNodeParams.
typedef struct {
  unsigned block[3];
  void **extra;
  gpu_handle function;
  unsigned grid[3];
  void **params;
  unsigned shared;
} gpu_hip_node_params;

// cublasLtMatmulAlgo_t.
typedef struct {
  uint64_t data[8];
} gpu_lt_algorithm;

// cublasLtMatmulHeuristicResult_t.
typedef struct {
  gpu_lt_algorithm algorithm;
  size_t workspace;
  int state;
  float waves;
  int reserved[4];
} gpu_lt_choice;

// ncclUniqueId.
typedef struct {
  char bytes[128];
} gpu_comm_id;

// ncclConfig_t as of 2.14. Later versions give the rest their defaults.
typedef struct {
  size_t size;
  unsigned magic, version;
  int blocking;
} gpu_comm_config;

// nvmlMemory_t.
typedef struct {
  unsigned long long total, free, used;
} gpu_nvml_memory;

// CUpti_CallbackFunc.
typedef void (*gpu_cupti_callback)(void *user, int domain, uint32_t id, const void *data);

// X(name, parameters). Each returns the vendor's code, where 0 is success. Where the
// vendors differ there is a function for each, and the other's is left unset.
#define GPU_FUNCTIONS(X)                                                                          \
  X(init, (unsigned))                                                                             \
  X(version, (int *))                                                                             \
  X(error_name, (int, const char **))                                                             \
  X(error_string, (int, const char **))                                                           \
  X(device_count, (int *))                                                                        \
  X(device_get, (int *, int))                                                                     \
  X(device_name, (char *, int, int))                                                              \
  X(device_uuid, (void *, int))                                                                   \
  X(device_pci, (char *, int, int))                                                               \
  X(device_memory, (size_t *, int))                                                               \
  X(device_attribute, (int *, int, int))                                                          \
  X(device_properties, (void *, int))                                                             \
  X(device_current, (int *))                                                                      \
  X(device_select, (int))                                                                         \
  X(context_retain, (gpu_handle *, int))                                                          \
  X(context_release, (int))                                                                       \
  X(context_get, (gpu_handle *))                                                                  \
  X(context_set, (gpu_handle))                                                                    \
  X(context_state, (int, unsigned *, int *))                                                      \
  X(memory_info, (size_t *, size_t *))                                                            \
  X(pointer_attributes, (unsigned, int *, void **, gpu_addr))                                     \
  X(address_range, (gpu_addr *, size_t *, gpu_addr))                                              \
  X(alloc, (gpu_addr *, size_t))                                                                  \
  X(free, (gpu_addr))                                                                             \
  X(host_alloc, (void **, size_t, unsigned))                                                      \
  X(host_free, (void *))                                                                          \
  X(copy, (gpu_addr, gpu_addr, size_t, gpu_handle))                                               \
  X(copy_of_kind, (gpu_addr, gpu_addr, size_t, int, gpu_handle))                                  \
  X(fill, (gpu_addr, unsigned char, size_t, gpu_handle))                                          \
  X(stream_create, (gpu_handle *, unsigned))                                                      \
  X(stream_destroy, (gpu_handle))                                                                 \
  X(stream_wait, (gpu_handle, gpu_handle, unsigned))                                              \
  X(stream_sync, (gpu_handle))                                                                    \
  X(event_create, (gpu_handle *, unsigned))                                                       \
  X(event_destroy, (gpu_handle))                                                                  \
  X(event_record, (gpu_handle, gpu_handle))                                                       \
  X(event_query, (gpu_handle))                                                                    \
  X(event_elapsed, (float *, gpu_handle, gpu_handle))                                             \
  X(module_load, (gpu_handle *, const void *, unsigned, int *, void **))                          \
  X(module_unload, (gpu_handle))                                                                  \
  X(module_function, (gpu_handle *, gpu_handle, const char *))                                    \
  X(module_symbol, (gpu_addr *, size_t *, gpu_handle, const char *))                              \
  X(function_occupancy, (int *, gpu_handle, int, size_t))                                         \
  X(function_set, (gpu_handle, int, int))                                                         \
  X(function_get, (int *, int, gpu_handle))                                                       \
  X(function_param, (gpu_handle, size_t, size_t *, size_t *))                                     \
  X(launch, (gpu_handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
             gpu_handle, void **, void **))                                                       \
  X(launch_with, (const gpu_launch_config *, gpu_handle, void **, void **))                       \
  X(launch_cooperative, (gpu_handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
                         unsigned, gpu_handle, void **))                                          \
  X(capture_begin, (gpu_handle, int))                                                             \
  X(capture_end, (gpu_handle, gpu_handle *))                                                      \
  X(capture_info, (gpu_handle, int *, uint64_t *, gpu_handle *, const gpu_handle **, size_t *))   \
  X(capture_depend, (gpu_handle, gpu_handle *, size_t, unsigned))                                 \
  X(graph_destroy, (gpu_handle))                                                                  \
  X(graph_nodes, (gpu_handle, gpu_handle *, size_t *))                                            \
  X(node_type, (gpu_handle, int *))                                                               \
  X(graph_edges, (gpu_handle, gpu_handle *, gpu_handle *, size_t *))                              \
  X(graph_add_edges, (gpu_handle, const gpu_handle *, const gpu_handle *, size_t))                \
  X(graph_remove_edges, (gpu_handle, const gpu_handle *, const gpu_handle *, size_t))             \
  X(graph_instantiate, (gpu_handle *, gpu_handle, unsigned long long))                            \
  X(exec_destroy, (gpu_handle))                                                                   \
  X(exec_patch, (gpu_handle, gpu_handle, const gpu_node_params *))                                \
  X(exec_patch_hip, (gpu_handle, gpu_handle, const gpu_hip_node_params *))                        \
  X(exec_launch, (gpu_handle, gpu_handle))                                                        \
  X(lt_property, (int, int *))                                                                    \
  X(lt_create, (gpu_handle *))                                                                    \
  X(lt_destroy, (gpu_handle))                                                                     \
  X(lt_operation_create, (gpu_handle *, int, int))                                                \
  X(lt_operation_set, (gpu_handle, int, const void *, size_t))                                    \
  X(lt_operation_destroy, (gpu_handle))                                                           \
  X(lt_layout_create, (gpu_handle *, int, uint64_t, uint64_t, int64_t))                           \
  X(lt_layout_set, (gpu_handle, int, const void *, size_t))                                       \
  X(lt_layout_destroy, (gpu_handle))                                                              \
  X(lt_preference_create, (gpu_handle *))                                                         \
  X(lt_preference_set, (gpu_handle, int, const void *, size_t))                                   \
  X(lt_preference_destroy, (gpu_handle))                                                          \
  X(lt_choose, (gpu_handle, gpu_handle, gpu_handle, gpu_handle, gpu_handle, gpu_handle,           \
                gpu_handle, int, gpu_lt_choice *, int *))                                         \
  X(lt_multiply, (gpu_handle, gpu_handle, const void *, gpu_addr, gpu_handle, gpu_addr,           \
                  gpu_handle, const void *, gpu_addr, gpu_handle, gpu_addr, gpu_handle,           \
                  const gpu_lt_algorithm *, gpu_addr, size_t, gpu_handle))                        \
  X(blas_create, (gpu_handle *))                                                                  \
  X(blas_destroy, (gpu_handle))                                                                   \
  X(blas_atomics, (gpu_handle, int))                                                              \
  X(blas_stream, (gpu_handle, gpu_handle))                                                        \
  X(blas_workspace, (gpu_handle, gpu_addr, size_t))                                               \
  X(blas_multiply, (gpu_handle, int, int, int, int, int, const void *, gpu_addr, int, int,        \
                    gpu_addr, int, int, const void *, gpu_addr, int, int, int, int))              \
  X(blas_multiply_batches, (gpu_handle, int, int, int, int, int, const void *, gpu_addr, int,     \
                            int, int64_t, gpu_addr, int, int, int64_t, const void *, gpu_addr,    \
                            int, int, int64_t, int, int, int))                                    \
  X(comm_version, (int *))                                                                        \
  X(comm_id, (gpu_comm_id *))                                                                     \
  X(comm_init, (gpu_handle *, int, gpu_comm_id, int, void *))                                     \
  X(comm_state, (gpu_handle, int *))                                                              \
  X(comm_abort, (gpu_handle))                                                                     \
  X(comm_destroy, (gpu_handle))                                                                   \
  X(all_reduce, (gpu_addr, gpu_addr, size_t, int, int, gpu_handle, gpu_handle))                   \
  X(all_gather, (gpu_addr, gpu_addr, size_t, int, gpu_handle, gpu_handle))                        \
  X(broadcast, (gpu_addr, gpu_addr, size_t, int, int, gpu_handle, gpu_handle))                    \
  X(nvml_init, (void))                                                                            \
  X(nvml_driver_version, (char *, unsigned))                                                      \
  X(nvml_version, (char *, unsigned))                                                             \
  X(nvml_by_uuid, (const char *, gpu_handle *))                                                   \
  X(nvml_by_pci, (const char *, gpu_handle *))                                                    \
  X(nvml_parent, (gpu_handle, gpu_handle *))                                                      \
  X(nvml_memory, (gpu_handle, gpu_nvml_memory *))                                                 \
  X(nvml_ecc_errors, (gpu_handle, int, int, unsigned long long *))                                \
  X(nvml_remapped_rows, (gpu_handle, unsigned *, unsigned *, unsigned *, unsigned *))             \
  X(nvml_clock_events, (gpu_handle, unsigned long long *))                                        \
  X(nvml_throttling, (gpu_handle, unsigned long long *))                                          \
  X(cupti_version, (uint32_t *))                                                                  \
  X(cupti_subscribe, (gpu_handle *, gpu_cupti_callback, void *))                                  \
  X(cupti_unsubscribe, (gpu_handle))                                                              \
  X(cupti_enable, (uint32_t, gpu_handle, int, uint32_t))                                          \
  X(cupti_error_name, (int, const char **))                                                       \
  X(rtc_version, (int *, int *))                                                                  \
  X(rtc_target_count, (int *))                                                                    \
  X(rtc_targets, (int *))                                                                         \
  X(rtc_isa_count, (size_t *))                                                                    \
  X(rtc_isa_name, (size_t, const char **))                                                        \
  X(rtc_create, (gpu_handle *, const char *, const char *, int, const char *const *,              \
                 const char *const *))                                                            \
  X(rtc_destroy, (gpu_handle *))                                                                  \
  X(rtc_compile, (gpu_handle, int, const char *const *))                                          \
  X(rtc_add_name, (gpu_handle, const char *))                                                     \
  X(rtc_lowered_name, (gpu_handle, const char *, const char **))                                  \
  X(rtc_log_size, (gpu_handle, size_t *))                                                         \
  X(rtc_log, (gpu_handle, char *))                                                                \
  X(rtc_binary_size, (gpu_handle, size_t *))                                                      \
  X(rtc_binary, (gpu_handle, char *))                                                             \
  X(rtc_ptx_size, (gpu_handle, size_t *))                                                         \
  X(rtc_ptx, (gpu_handle, char *))

// X(name). A profiler's functions return no code, so each has its own type.
#define GPU_TRACE_FUNCTIONS(X) X(nvtx_attach) X(range_start) X(range_end)

typedef int (*gpu_nvtx_attach_fn)(const void *(*export_table)(uint32_t));  // 0 is failure
typedef uint64_t (*gpu_range_start_fn)(const char *);
typedef void (*gpu_range_end_fn)(uint64_t);

#define X(name, ...) GPU_##name,
enum { GPU_FUNCTIONS(X) GPU_TRACE_FUNCTIONS(X) GPU_FUNCTION_COUNT };
#undef X

#define X(name, parameters) typedef int(*gpu_##name##_fn) parameters;
GPU_FUNCTIONS(X)
#undef X

// The table holds integers, so that cgo has no pointers to check on each call.
typedef struct {
  uintptr_t functions[GPU_FUNCTION_COUNT];
  unsigned char called[GPU_FUNCTION_COUNT];  // see signals.h
} gpu_api;

// A code, and the function that returned it.
typedef struct {
  int code, function;
} gpu_status;

#define GPU_HAS(api, name) ((api)->functions[GPU_##name] != 0)
#define GPU_OK ((gpu_status){0, 0})
#define GPU_CALL(api, name, ...)                                                                      \
  ({                                                                                                  \
    const unsigned char *called_ = &(api)->called[GPU_##name];                                        \
    gpu_signals *saved_ = __atomic_load_n(called_, __ATOMIC_RELAXED) ? NULL : gpu_first_call_begin(); \
    int code_ = ((gpu_##name##_fn)(api)->functions[GPU_##name])(__VA_ARGS__);                         \
    if (saved_) gpu_first_call_end(saved_, called_);                                                  \
    (gpu_status){code_, GPU_##name};                                                                  \
  })
#define GPU_TRY(api, name, ...)                            \
  do {                                                     \
    gpu_status status_ = GPU_CALL(api, name, __VA_ARGS__); \
    if (status_.code) return status_;                      \
  } while (0)

// Numbers on which the vendors agree.
enum {
  GPU_STREAM_NON_BLOCKING = 1,
  GPU_EVENT_TIMING = 0,
  GPU_EVENT_NO_TIMING = 2,
  GPU_HOST_PORTABLE = 1,
  GPU_HOST_MAPPED = 2,
  GPU_CAPTURE_THREAD_LOCAL = 1,
  GPU_CAPTURE_SET_DEPENDENCIES = 1,
  GPU_CAPTURE_ACTIVE = 1,
  GPU_NODE_ALLOC = 10,
  GPU_NODE_FREE = 11,
  GPU_FUNCTION_MAX_THREADS = 0,
  GPU_FUNCTION_STATIC_SHARED = 1,
  GPU_POINTER_MEMORY_TYPE = 2,
  GPU_POINTER_MANAGED = 8,
  GPU_POINTER_DEVICE = 9,
  GPU_JIT_ERROR_LOG = 5,
  GPU_JIT_ERROR_LOG_SIZE = 6,
  GPU_ERROR_INVALID_VALUE = 1,
  GPU_ERROR_OUT_OF_MEMORY = 2,
  GPU_ERROR_NOT_READY = 600,
  GPU_ERROR_CAPTURE_INVALIDATED = 901,
};

// The values of GPU_POINTER_MEMORY_TYPE. A driver knows nothing of pageable memory. HIP agrees up to the device's.
enum { GPU_MEMORY_PAGEABLE, GPU_MEMORY_HOST, GPU_MEMORY_DEVICE, GPU_MEMORY_ARRAY, GPU_MEMORY_UNIFIED };

// The BLAS libraries' types.
enum { GPU_BLAS_F32 = 0, GPU_BLAS_F16 = 2, GPU_BLAS_BF16 = 14 };

// NCCL's numbers, which RCCL shares.
enum { GPU_COMM_I8 = 0, GPU_COMM_U8 = 1, GPU_COMM_I32 = 2, GPU_COMM_U32 = 3, GPU_COMM_I64 = 4, GPU_COMM_U64 = 5 };
enum { GPU_COMM_F16 = 6, GPU_COMM_F32 = 7, GPU_COMM_F64 = 8, GPU_COMM_BF16 = 9 };
enum { GPU_COMM_SUM = 0, GPU_COMM_MAX = 2, GPU_COMM_MIN = 3 };
enum { GPU_COMM_IN_PROGRESS = 7, GPU_COMM_CONFIG_VERSION = 21400 };
#define GPU_COMM_CONFIG_MAGIC 0xcafebeef

#define GPU_PARAM_BUFFER ((void *)1)
#define GPU_PARAM_SIZE ((void *)2)

// Numbers that are CUDA's alone.
enum { GPU_CUDA_COOPERATIVE = 2, GPU_CUDA_CLUSTER = 4, GPU_CUDA_EARLY_START = 6 };  // of a launch
enum { GPU_CUDA_SHARED_LIMIT = 8, GPU_CUDA_LARGE_CLUSTERS = 14 };                   // of a function
enum {
  GPU_LT_COMPUTE_F32 = 68,
  GPU_LT_COMPUTE_TF32 = 77,
  GPU_LT_TRANSPOSE_A = 3,
  GPU_LT_TRANSPOSE_B = 4,
  GPU_LT_EPILOGUE = 7,
  GPU_LT_EPILOGUE_BIAS = 4,
  GPU_LT_BIAS_POINTER = 8,
  GPU_LT_BATCH_COUNT = 5,
  GPU_LT_BATCH_STRIDE = 6,
  GPU_LT_MAX_WORKSPACE = 1,
  GPU_LT_REDUCTIONS = 3,
  GPU_LT_REDUCE_IN_COMPUTE_TYPE = 2,
  GPU_LT_ALIGNMENT_A = 5,  // B, C and D follow
  GPU_LT_INVALID_VALUE = 7,
  GPU_LT_NOT_SUPPORTED = 15,
};

// Numbers that are HIP's alone.
enum { GPU_HIP_COPY_INFERRED = 4, GPU_HIP_HOST_COHERENT = 0x40000000 };
enum { GPU_HIP_AS_IS = 111, GPU_HIP_COMPUTE_F32 = 2, GPU_HIP_DEFAULT_GEMM = 160, GPU_HIP_NO_ATOMICS = 0 };
#define GPU_HIP_PARAM_END ((void *)3)

#endif
