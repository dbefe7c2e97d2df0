//go:build cgo

#include <stdlib.h>

#include "_cgo_export.h"
#include "abi.h"

// An exported tensor is one allocation, which begins with the struct that its consumer is given.
typedef struct {
  union {
    reprise_dl_legacy legacy;
    reprise_dl_versioned versioned;
  };
  uintptr_t context;
  int64_t extents[];
} exported;

static void delete_exported(void *self) {
  if (!self) return;
  repriseDLPackReturn(((exported *)self)->context);
  free(self);
}

void *reprise_dl_new(int versioned, int32_t rank, uintptr_t context) {
  exported *e = calloc(1, sizeof(exported) + 2 * rank * sizeof(int64_t));
  if (!e) return NULL;
  e->context = context;
  reprise_dl_tensor tensor = {.rank = rank, .shape = e->extents, .strides = e->extents + rank};
  if (versioned) {
    e->versioned = (reprise_dl_versioned){REPRISE_DL_MAJOR, REPRISE_DL_MINOR, context, delete_exported, 0, tensor};
  } else {
    e->legacy = (reprise_dl_legacy){tensor, context, delete_exported};
  }
  return e;
}

void reprise_dl_delete(void *managed, int versioned) {
  reprise_dl_deleter deleter =
      versioned ? ((reprise_dl_versioned *)managed)->deleter : ((reprise_dl_legacy *)managed)->deleter;
  if (deleter) deleter(managed);
}
