//go:build cgo && (cuda || rocm)

#include "comm.h"

#include "signals.h"
#include "watch.h"

#define CALL(name, ...) GPU_CALL(&c->api, name, __VA_ARGS__)

gpu_status gpu_comm_new_id(const gpu_comm *c, gpu_comm_id *id) {
  KEEP_SIGNALS();
  OWN_CALLS();
  return CALL(comm_id, id);
}

gpu_status gpu_comm_init(gpu_comm *c, const gpu_comm_id *id, int rank, int size) {
  KEEP_SIGNALS();
  OWN_CALLS();
  gpu_comm_config config = {sizeof config, GPU_COMM_CONFIG_MAGIC, GPU_COMM_CONFIG_VERSION, .blocking = 0};
  return CALL(comm_init, &c->handle, size, *id, rank, &config);
}

gpu_status gpu_comm_state(const gpu_comm *c) {
  OWN_CALLS();
  int state;
  GPU_TRY(&c->api, comm_state, c->handle, &state);
  return (gpu_status){state, GPU_comm_state};
}

gpu_status gpu_comm_enqueue(const gpu_comm *c, const gpu_collective *op, gpu_handle stream) {
  OWN_CALLS();
  switch (op->function) {
    case GPU_all_reduce:
      return CALL(all_reduce, op->source, op->destination, op->count, op->type, op->reduction, c->handle, stream);
    case GPU_all_gather:
      return CALL(all_gather, op->source, op->destination, op->count, op->type, c->handle, stream);
    default:
      return CALL(broadcast, op->source, op->destination, op->count, op->type, op->root, c->handle, stream);
  }
}

gpu_status gpu_comm_abort(const gpu_comm *c) { return CALL(comm_abort, c->handle); }

gpu_status gpu_comm_destroy(const gpu_comm *c) { return CALL(comm_destroy, c->handle); }
