// DLPack's structs, as of its version 1.1, under names that cannot clash with those of its own header.
#ifndef REPRISE_DLPACK_ABI_H
#define REPRISE_DLPACK_ABI_H

#include <stdint.h>

// DLTensor. Its address is an integer, since Go must not take a device's for a pointer.
typedef struct {
  uintptr_t data;
  int32_t device_type, device_index;
  int32_t rank;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} reprise_dl_tensor;

typedef void (*reprise_dl_deleter)(void *self);

// DLManagedTensor.
typedef struct {
  reprise_dl_tensor tensor;
  uintptr_t context;
  reprise_dl_deleter deleter;
} reprise_dl_legacy;

// DLManagedTensorVersioned. Only the fields up to the deleter are the same in every major version.
typedef struct {
  uint32_t major, minor;
  uintptr_t context;
  reprise_dl_deleter deleter;
  uint64_t flags;
  reprise_dl_tensor tensor;
} reprise_dl_versioned;

enum { REPRISE_DL_MAJOR = 1, REPRISE_DL_MINOR = 1, REPRISE_DL_READ_ONLY = 1 };

// reprise_dl_new returns a managed tensor with room for its shape and strides, and our deleter.
void *reprise_dl_new(int versioned, int32_t rank, uintptr_t context);
// reprise_dl_delete calls anyone's deleter, if the tensor has one.
void reprise_dl_delete(void *managed, int versioned);

#endif
