//go:build cgo && (cuda || rocm)

#include "device.h"

#include <pthread.h>

#include "signals.h"
#include "watch.h"

#define CALL(name, ...) GPU_CALL(&d->api, name, __VA_ARGS__)
#define TRY(name, ...) GPU_TRY(&d->api, name, __VA_ARGS__)

// HIP has a current device where CUDA has a current context.
#define HIP GPU_HAS(&d->api, device_select)

gpu_status gpu_retain(gpu_device *d) {
  KEEP_SIGNALS();
  OWN_CALLS();
  d->context = d->handle + 1;
  return HIP ? GPU_OK : CALL(context_retain, &d->context, d->handle);
}

gpu_status gpu_release(const gpu_device *d) {
  OWN_CALLS();
  return HIP ? GPU_OK : CALL(context_release, d->handle);
}

static gpu_status make_current(const gpu_device *d, gpu_handle context) {
  return HIP ? CALL(device_select, context - 1) : CALL(context_set, context);
}

gpu_status gpu_enter(const gpu_device *d, gpu_handle *previous) {
  if (HIP) {
    int device;
    TRY(device_current, &device);
    *previous = device + 1;
  } else {
    TRY(context_get, previous);
  }
  return *previous == d->context ? GPU_OK : make_current(d, d->context);
}

gpu_status gpu_leave(const gpu_device *d, gpu_handle previous) { return make_current(d, previous); }

typedef struct {
  const gpu_device *device;
  gpu_handle previous;
} binding;

// A thread that had no context keeps ours, which makes its next call cheaper. One
// that had another may be running foreign code, and gets it back.
static void unbind(binding *b) {
  if (b->previous && b->previous != b->device->context) gpu_leave(b->device, b->previous);
}

// BIND makes d's context current, and marks the calls as ours, until the function returns.
#define BIND()                                                  \
  OWN_CALLS();                                                  \
  __attribute__((cleanup(unbind))) binding binding_ = {d, 0};   \
  gpu_status bound_ = gpu_enter(d, &binding_.previous);         \
  if (bound_.code) return bound_

// FORWARD is the whole body of a function that makes one call.
#define FORWARD(name, ...) \
  BIND();                  \
  return CALL(name, __VA_ARGS__)

gpu_status gpu_free_memory(const gpu_device *d, size_t *bytes) { FORWARD(memory_info, bytes, &(size_t){0}); }

gpu_status gpu_alloc(const gpu_device *d, size_t size, gpu_addr *addr) { FORWARD(alloc, addr, size); }

gpu_status gpu_free(const gpu_device *d, gpu_addr addr) { FORWARD(free, addr); }

gpu_status gpu_find_allocation(const gpu_device *d, gpu_addr addr, gpu_allocation *found) {
  BIND();
  gpu_addr base;
  size_t size;
  TRY(address_range, &base, &size, addr);
  *found = (gpu_allocation){.end = base + size, .device = -1};
  if (!GPU_HAS(&d->api, pointer_attributes)) return GPU_OK;
  int attributes[] = {GPU_POINTER_DEVICE, GPU_POINTER_MEMORY_TYPE};
  void *values[] = {&found->device, &found->memory_type};
  TRY(pointer_attributes, 2, attributes, values, addr);
  if (found->memory_type != GPU_MEMORY_HOST) return GPU_OK;

  // HIP counts managed memory as the host's.
  attributes[0] = GPU_POINTER_MANAGED;
  values[0] = &found->managed;
  return CALL(pointer_attributes, 1, attributes, values, addr);
}

gpu_status gpu_host_alloc(const gpu_device *d, size_t size, void **host) {
  // Without coherence, an AMD GPU and the host see each other's writes only between kernels.
  FORWARD(host_alloc, host, size, GPU_HOST_PORTABLE | GPU_HOST_MAPPED | (HIP ? GPU_HIP_HOST_COHERENT : 0));
}

gpu_status gpu_host_free(const gpu_device *d, void *host) { FORWARD(host_free, host); }

gpu_status gpu_stream_create(const gpu_device *d, gpu_handle *stream) {
  FORWARD(stream_create, stream, GPU_STREAM_NON_BLOCKING);
}

gpu_status gpu_stream_destroy(const gpu_device *d, gpu_handle stream) { FORWARD(stream_destroy, stream); }

gpu_status gpu_stream_sync(const gpu_device *d, gpu_handle stream) { FORWARD(stream_sync, stream); }

gpu_status gpu_stream_wait(const gpu_device *d, gpu_handle stream, gpu_handle event) {
  FORWARD(stream_wait, stream, event, 0);
}

gpu_status gpu_event_create(const gpu_device *d, gpu_handle *event, unsigned flags) {
  FORWARD(event_create, event, flags);
}

gpu_status gpu_event_destroy(const gpu_device *d, gpu_handle event) { FORWARD(event_destroy, event); }

gpu_status gpu_event_record(const gpu_device *d, gpu_handle event, gpu_handle stream) {
  FORWARD(event_record, event, stream);
}

gpu_status gpu_event_query(const gpu_device *d, gpu_handle event) { FORWARD(event_query, event); }

gpu_status gpu_event_elapsed(const gpu_device *d, gpu_handle start, gpu_handle end, float *milliseconds) {
  FORWARD(event_elapsed, milliseconds, start, end);
}

gpu_status gpu_copy(const gpu_device *d, gpu_handle stream, gpu_addr dst, gpu_addr src, size_t size) {
  BIND();
  return HIP ? CALL(copy_of_kind, dst, src, size, GPU_HIP_COPY_INFERRED, stream) : CALL(copy, dst, src, size, stream);
}

gpu_status gpu_fill(const gpu_device *d, gpu_handle stream, gpu_addr dst, unsigned char value, size_t size) {
  FORWARD(fill, dst, value, size, stream);
}

// PACKED is the list of extra options that passes a launch's parameters. HIP ignores their size, and reads
// whatever the code expects, so a kernel's declaration is checked against its code when it is loaded.
#define PACKED(l, params)                                                                          \
  ((l)->size ? (void *[]){GPU_PARAM_BUFFER, (params) + (l)->offset, GPU_PARAM_SIZE, (void *)&(l)->size,  \
                          HIP ? GPU_HIP_PARAM_END : NULL}                                          \
             : NULL)

// point_at sets a pointer to each of a cooperative launch's parameters. Neither vendor takes those packed.
static void point_at(const gpu_launch *l, uint8_t *params, void **pointers) {
  uint8_t *first = params + l->offset;
  const uint32_t *offsets = (const uint32_t *)(first + l->size) - l->count;
  for (unsigned i = 0; i < l->count; i++) pointers[i] = first + offsets[i];
}

// ARGUMENTS declares the two ways to pass a launch's parameters, of which one is null.
#define ARGUMENTS(l, params)                        \
  void *pointers_[(l)->count + 1];                  \
  point_at(l, params, pointers_);                   \
  void **each = (l)->count ? pointers_ : NULL;      \
  void **packed = each ? NULL : PACKED(l, params)

gpu_status gpu_run(const gpu_device *d, gpu_handle stream, const gpu_launch *l, uint8_t *params) {
  BIND();
  ARGUMENTS(l, params);
  if (HIP && l->cooperative) {
    return CALL(launch_cooperative, l->function, l->grid[0], l->grid[1], l->grid[2], l->block[0], l->block[1],
                l->block[2], l->shared, stream, each);
  }
  gpu_launch_attribute attributes[3];
  unsigned count = 0;
  if (l->early) attributes[count++] = (gpu_launch_attribute){GPU_CUDA_EARLY_START, {.flag = 1}};
  if (l->cooperative) attributes[count++] = (gpu_launch_attribute){GPU_CUDA_COOPERATIVE, {.flag = 1}};
  if (l->cluster[0]) {
    attributes[count++] = (gpu_launch_attribute){GPU_CUDA_CLUSTER, {.extent = {l->cluster[0], l->cluster[1], l->cluster[2]}}};
  }
  if (count == 0) {
    return CALL(launch, l->function, l->grid[0], l->grid[1], l->grid[2], l->block[0], l->block[1], l->block[2], l->shared,
                stream, each, packed);
  }
  gpu_launch_config config = {
      {l->grid[0], l->grid[1], l->grid[2]}, {l->block[0], l->block[1], l->block[2]}, l->shared, stream, attributes, count,
  };
  return CALL(launch_with, &config, l->function, each, packed);
}

gpu_status gpu_module_load(const gpu_device *d, const char *image, gpu_handle *module, char *log, size_t size) {
  KEEP_SIGNALS();
  int options[] = {GPU_JIT_ERROR_LOG, GPU_JIT_ERROR_LOG_SIZE};
  void *values[] = {log, (void *)size};
  FORWARD(module_load, module, image, 2, options, values);
}

gpu_status gpu_module_unload(const gpu_device *d, gpu_handle module) { FORWARD(module_unload, module); }

gpu_status gpu_module_function(const gpu_device *d, gpu_handle module, const char *name, gpu_handle *function) {
  FORWARD(module_function, function, module, name);
}

gpu_status gpu_function_attribute(const gpu_device *d, gpu_handle function, int attribute, int *value) {
  FORWARD(function_get, value, attribute, function);
}

// HIP lets every kernel have all the shared memory that there is.
gpu_status gpu_allow_shared(const gpu_device *d, gpu_handle function, int bytes) {
  BIND();
  return HIP ? GPU_OK : CALL(function_set, function, GPU_CUDA_SHARED_LIMIT, bytes);
}

gpu_status gpu_allow_large_clusters(const gpu_device *d, gpu_handle function) {
  FORWARD(function_set, function, GPU_CUDA_LARGE_CLUSTERS, 1);
}

gpu_status gpu_param_place(const gpu_device *d, gpu_handle function, size_t index, size_t *offset, size_t *size) {
  FORWARD(function_param, function, index, offset, size);
}

gpu_status gpu_occupancy(const gpu_device *d, gpu_handle function, int threads, size_t shared, int *blocks) {
  FORWARD(function_occupancy, blocks, function, threads, shared);
}

gpu_status gpu_module_symbol(const gpu_device *d, gpu_handle module, const char *name, gpu_addr *addr, size_t *size) {
  FORWARD(module_symbol, addr, size, module, name);
}

// In thread-local mode other threads may allocate, free and sync their streams,
// while foreign code on this one is still kept from what a graph cannot hold.
gpu_status gpu_capture_begin(const gpu_device *d, gpu_handle stream) {
  FORWARD(capture_begin, stream, GPU_CAPTURE_THREAD_LOCAL);
}

gpu_status gpu_capture_frontier(const gpu_device *d, gpu_handle stream, const gpu_handle **nodes, size_t *count) {
  BIND();
  int state;
  TRY(capture_info, stream, &state, NULL, NULL, nodes, count);
  return state == GPU_CAPTURE_ACTIVE ? GPU_OK : (gpu_status){GPU_ERROR_CAPTURE_INVALIDATED, GPU_capture_info};
}

gpu_status gpu_capture_follow(const gpu_device *d, gpu_handle stream, gpu_handle *nodes, size_t count) {
  FORWARD(capture_depend, stream, nodes, count, GPU_CAPTURE_SET_DEPENDENCIES);
}

gpu_status gpu_capture_end(const gpu_device *d, gpu_handle stream, gpu_handle *source) {
  FORWARD(capture_end, stream, source);
}

gpu_status gpu_graph_nodes(const gpu_device *d, gpu_handle source, gpu_handle *nodes, size_t *count) {
  FORWARD(graph_nodes, source, nodes, count);
}

gpu_status gpu_graph_edges(const gpu_device *d, gpu_handle source, gpu_handle *from, gpu_handle *to, size_t *count) {
  FORWARD(graph_edges, source, from, to, count);
}

gpu_status gpu_node_type(const gpu_device *d, gpu_handle node, int *type) { FORWARD(node_type, node, type); }

gpu_status gpu_add_edges(const gpu_device *d, gpu_handle source, gpu_handle *from, gpu_handle *to, size_t count) {
  FORWARD(graph_add_edges, source, from, to, count);
}

gpu_status gpu_remove_edges(const gpu_device *d, gpu_handle source, gpu_handle *from, gpu_handle *to, size_t count) {
  FORWARD(graph_remove_edges, source, from, to, count);
}

gpu_status gpu_instantiate(const gpu_device *d, gpu_handle source, gpu_handle *exec) {
  FORWARD(graph_instantiate, exec, source, 0);
}

typedef struct {
  const gpu_device *device;
  gpu_handle source, *exec;
  gpu_status status;
} instantiation;

static void *instantiate(void *argument) {
  // Go's handlers need a signal stack, which this thread lacks.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  instantiation *job = argument;
  job->status = gpu_instantiate(job->device, job->source, job->exec);
  return NULL;
}

gpu_status gpu_instantiate_on_thread(const gpu_device *d, gpu_handle source, gpu_handle *exec, size_t stack_bytes) {
  instantiation job = {d, source, exec, {GPU_ERROR_OUT_OF_MEMORY, GPU_graph_instantiate}};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, instantiate, &job) == 0) pthread_join(thread, NULL);
  pthread_attr_destroy(&attributes);
  return job.status;
}

gpu_status gpu_graph_destroy(const gpu_device *d, gpu_handle source) { FORWARD(graph_destroy, source); }

gpu_status gpu_exec_destroy(const gpu_device *d, gpu_handle exec) { FORWARD(exec_destroy, exec); }

// The vendors' structs have the same fields in different orders.
#define NODE_FIELDS                                                                                 \
  .function = l->function, .grid = {l->grid[0], l->grid[1], l->grid[2]},                            \
  .block = {l->block[0], l->block[1], l->block[2]}, .shared = l->shared, .params = each, .extra = packed

static gpu_status patch(const gpu_device *d, gpu_handle exec, const gpu_launch *l, uint8_t *params) {
  ARGUMENTS(l, params);
  if (HIP) return CALL(exec_patch_hip, exec, l->node, &(gpu_hip_node_params){NODE_FIELDS});
  return CALL(exec_patch, exec, l->node, &(gpu_node_params){NODE_FIELDS});
}

gpu_status gpu_replay(const gpu_device *d, gpu_handle exec, gpu_handle stream, const gpu_handle *waits, size_t wait_count,
                      const gpu_launch *patches, size_t patch_count, uint8_t *params, gpu_handle record) {
  BIND();
  for (size_t i = 0; i < patch_count; i++) {
    gpu_status status = patch(d, exec, &patches[i], params);
    if (status.code) return status;
  }
  for (size_t i = 0; i < wait_count; i++) TRY(stream_wait, stream, waits[i], 0);
  TRY(exec_launch, exec, stream);
  return record ? CALL(event_record, record, stream) : GPU_OK;
}
