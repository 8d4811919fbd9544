// The MPICH ABI's handles and statuses. foreign/convert.h says what each function is for.
//
// A handle that is not predefined is the sign bit, the bits of its kind's null handle, and the
// object's index. A file's is the index alone, as a pointer. Fortran has the same handles.
#pragma once

#include "api/foreign/base.h"
#include "generated/mpich/values.h"

typedef int vb_foreign_handle;

// No two predefined datatypes have the same key.
#define VB_MPICH_TYPE_KEY(handle) (((handle)&0x7f) | (unsigned)(handle) >> 31 << 7)

VB_EXTERN const struct vb_mpich_type {
    int mpich, standard;
} vb_mpich_types[256];

void *vb_mpich_find_handle(int handle, enum vb_kind kind);

static inline void *vb_from_foreign_handle(int handle, enum vb_kind kind)
{
    if (kind == VB_KIND_COMM && handle == VB_FOREIGN_MPI_COMM_WORLD)
        return MPI_COMM_WORLD;
    const struct vb_mpich_type *type = &vb_mpich_types[VB_MPICH_TYPE_KEY(handle)];
    if (kind == VB_KIND_TYPE && vb_likely(type->mpich == handle))
        return (void *)(intptr_t)type->standard; // NOLINT(performance-no-int-to-ptr): predefined.
    return vb_mpich_find_handle(handle, kind);
}

int vb_to_foreign_handle(void *handle, enum vb_kind kind);

static inline int vb_foreign_handle_to_int(intptr_t handle, VB_UNUSED enum vb_kind kind)
{
    return (int)handle;
}

static inline int vb_foreign_handle_from_int(int value, VB_UNUSED enum vb_kind kind)
{
    return value;
}

typedef struct {
    uint32_t bytes_low;
    uint32_t bytes_high_and_cancelled; // The flag is the lowest bit.
    int source, tag, error;
} vb_foreign_status;

static inline void vb_foreign_status_put(vb_foreign_status *status, uint64_t bytes, bool cancelled)
{
    status->bytes_low = (uint32_t)bytes;
    status->bytes_high_and_cancelled = (uint32_t)(bytes >> 32) << 1 | cancelled;
}

static inline int64_t vb_foreign_status_get(const vb_foreign_status *status, bool *cancelled)
{
    *cancelled = status->bytes_high_and_cancelled & 1;
    return (int64_t)(status->bytes_high_and_cancelled >> 1) << 32 | status->bytes_low;
}
