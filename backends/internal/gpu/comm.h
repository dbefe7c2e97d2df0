// Collectives, by NCCL or RCCL. A communicator is non-blocking, since only such a one can be given
// up while it waits for a peer: after any call, its state is GPU_COMM_IN_PROGRESS until that is done.
#ifndef REPRISE_GPU_COMM_H
#define REPRISE_GPU_COMM_H

#include "api.h"

typedef struct {
  gpu_api api;
  gpu_handle handle;
} gpu_comm;

typedef struct {
  int function;  // GPU_all_reduce, GPU_all_gather or GPU_broadcast
  int type, reduction, root;
  size_t count;
  gpu_addr source, destination;
} gpu_collective;

gpu_status gpu_comm_new_id(const gpu_comm *c, gpu_comm_id *id);
// gpu_comm_init may set the handle even if it fails.
gpu_status gpu_comm_init(gpu_comm *c, const gpu_comm_id *id, int rank, int size);
gpu_status gpu_comm_state(const gpu_comm *c);
gpu_status gpu_comm_enqueue(const gpu_comm *c, const gpu_collective *op, gpu_handle stream);
// Either frees the communicator, and does not return while a graph refers to it.
gpu_status gpu_comm_abort(const gpu_comm *c);
gpu_status gpu_comm_destroy(const gpu_comm *c);

#endif
