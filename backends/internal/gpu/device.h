// The calls that need a context. The current context belongs to the thread, and a
// goroutine can change threads between two cgo calls, so each binds its own.
#ifndef REPRISE_GPU_DEVICE_H
#define REPRISE_GPU_DEVICE_H

#include "api.h"

typedef struct {
  gpu_api api;
  int handle;
  gpu_handle context;  // on HIP, the device's index plus one
} gpu_device;

// A kernel launch, or a patch to a kernel node. Its parameters are packed, as a
// struct of them would be, in size bytes from offset in a separate array.
typedef struct {
  gpu_handle node, function;
  unsigned grid[3], block[3], shared;
  unsigned cluster[3];  // 0 for none
  int early, cooperative;
  unsigned count;  // of a cooperative launch's parameters, whose 32-bit offsets are the last of its bytes
  size_t offset, size;
} gpu_launch;

typedef struct {
  gpu_addr end;
  int device;  // -1 where the vendor does not say
  int memory_type;
  int managed;
} gpu_allocation;

gpu_status gpu_retain(gpu_device *d);
gpu_status gpu_release(const gpu_device *d);
// These two bracket foreign code, on a locked thread.
gpu_status gpu_enter(const gpu_device *d, gpu_handle *previous);
gpu_status gpu_leave(const gpu_device *d, gpu_handle previous);

gpu_status gpu_free_memory(const gpu_device *d, size_t *bytes);
gpu_status gpu_alloc(const gpu_device *d, size_t size, gpu_addr *addr);
gpu_status gpu_free(const gpu_device *d, gpu_addr addr);
gpu_status gpu_find_allocation(const gpu_device *d, gpu_addr addr, gpu_allocation *found);
gpu_status gpu_host_alloc(const gpu_device *d, size_t size, void **host);
gpu_status gpu_host_free(const gpu_device *d, void *host);

gpu_status gpu_stream_create(const gpu_device *d, gpu_handle *stream);
gpu_status gpu_stream_destroy(const gpu_device *d, gpu_handle stream);
gpu_status gpu_stream_sync(const gpu_device *d, gpu_handle stream);
gpu_status gpu_stream_wait(const gpu_device *d, gpu_handle stream, gpu_handle event);
gpu_status gpu_event_create(const gpu_device *d, gpu_handle *event, unsigned flags);
gpu_status gpu_event_destroy(const gpu_device *d, gpu_handle event);
gpu_status gpu_event_record(const gpu_device *d, gpu_handle event, gpu_handle stream);
gpu_status gpu_event_query(const gpu_device *d, gpu_handle event);
gpu_status gpu_event_elapsed(const gpu_device *d, gpu_handle start, gpu_handle end, float *milliseconds);

gpu_status gpu_copy(const gpu_device *d, gpu_handle stream, gpu_addr dst, gpu_addr src, size_t size);
gpu_status gpu_fill(const gpu_device *d, gpu_handle stream, gpu_addr dst, unsigned char value, size_t size);
gpu_status gpu_run(const gpu_device *d, gpu_handle stream, const gpu_launch *launch, uint8_t *params);

gpu_status gpu_module_load(const gpu_device *d, const char *image, gpu_handle *module, char *log, size_t size);
gpu_status gpu_module_unload(const gpu_device *d, gpu_handle module);
gpu_status gpu_module_function(const gpu_device *d, gpu_handle module, const char *name, gpu_handle *function);
gpu_status gpu_function_attribute(const gpu_device *d, gpu_handle function, int attribute, int *value);
gpu_status gpu_allow_shared(const gpu_device *d, gpu_handle function, int bytes);
gpu_status gpu_allow_large_clusters(const gpu_device *d, gpu_handle function);
gpu_status gpu_param_place(const gpu_device *d, gpu_handle function, size_t index, size_t *offset, size_t *size);
gpu_status gpu_occupancy(const gpu_device *d, gpu_handle function, int threads, size_t shared, int *blocks);
gpu_status gpu_module_symbol(const gpu_device *d, gpu_handle module, const char *name, gpu_addr *addr, size_t *size);

gpu_status gpu_capture_begin(const gpu_device *d, gpu_handle stream);
// The nodes that the next captured work will follow. The array is the vendor's,
// and lasts until the next call on the stream.
gpu_status gpu_capture_frontier(const gpu_device *d, gpu_handle stream, const gpu_handle **nodes, size_t *count);
gpu_status gpu_capture_follow(const gpu_device *d, gpu_handle stream, gpu_handle *nodes, size_t count);
gpu_status gpu_capture_end(const gpu_device *d, gpu_handle stream, gpu_handle *source);

// With null arrays, these two only count.
gpu_status gpu_graph_nodes(const gpu_device *d, gpu_handle source, gpu_handle *nodes, size_t *count);
gpu_status gpu_graph_edges(const gpu_device *d, gpu_handle source, gpu_handle *from, gpu_handle *to, size_t *count);
gpu_status gpu_node_type(const gpu_device *d, gpu_handle node, int *type);
gpu_status gpu_add_edges(const gpu_device *d, gpu_handle source, gpu_handle *from, gpu_handle *to, size_t count);
gpu_status gpu_remove_edges(const gpu_device *d, gpu_handle source, gpu_handle *from, gpu_handle *to, size_t count);

gpu_status gpu_instantiate(const gpu_device *d, gpu_handle source, gpu_handle *exec);
// This does the same on a new thread that has a stack of that size.
gpu_status gpu_instantiate_on_thread(const gpu_device *d, gpu_handle source, gpu_handle *exec, size_t stack_bytes);
gpu_status gpu_graph_destroy(const gpu_device *d, gpu_handle source);
gpu_status gpu_exec_destroy(const gpu_device *d, gpu_handle exec);
// record may be 0.
gpu_status gpu_replay(const gpu_device *d, gpu_handle exec, gpu_handle stream, const gpu_handle *waits, size_t wait_count,
                      const gpu_launch *patches, size_t patch_count, uint8_t *params, gpu_handle record);

#endif
