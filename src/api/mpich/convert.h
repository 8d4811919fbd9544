// Values of the MPICH ABI, to and from the standard ABI's.
//
// A handle that is not predefined is USER_BIT, the bits of its kind's null handle, and the object's
// index. A file's is the index alone, as a pointer.
#pragma once

#include "generated/mpich_renames.h" // Before mpi.h.

#include "api/arena.h"
#include "api/call.h"
#include "core/status.h"
#include "dt/element.h"
#include "generated/mpich_values.h"
#include <limits.h>

#define VB_MPICH_ENTRY(result, name, parameters)                                                   \
    VB_EXPORT result vb_entry_##name parameters __asm__("P" #name);                                \
    VB_EXPORT result vb_weak_##name parameters __asm__(#name)                                      \
        __attribute__((weak, alias("P" #name)));                                                   \
    result vb_entry_##name parameters

#define MPI_LB ((MPI_Datatype)0x205)
#define MPI_UB ((MPI_Datatype)0x206)
_Static_assert(VB_ELEMENT_HANDLES + VB_ELEMENT_LB == 0x205 && VB_ELEMENT_UB == VB_ELEMENT_LB + 1,
               "the markers are elements");

// No two predefined datatypes have the same key.
#define VB_MPICH_TYPE_KEY(handle) (((handle)&0x7f) | (unsigned)(handle) >> 31 << 7)

VB_EXTERN const struct vb_mpich_type {
    int mpich, standard;
} vb_mpich_types[256];

// What is no handle gives NULL, which the entry point refuses.
void *vb_from_mpich_any(int handle, enum vb_kind kind);
int vb_to_mpich_handle(void *handle, enum vb_kind kind);

static inline void *vb_from_mpich_handle(int handle, enum vb_kind kind)
{
    if (kind == VB_KIND_COMM && handle == VB_MPICH_MPI_COMM_WORLD)
        return MPI_COMM_WORLD;
    const struct vb_mpich_type *type = &vb_mpich_types[VB_MPICH_TYPE_KEY(handle)];
    if (kind == VB_KIND_TYPE && vb_likely(type->mpich == handle))
        return (void *)(intptr_t)type->standard; // NOLINT(performance-no-int-to-ptr): predefined.
    return vb_from_mpich_any(handle, kind);
}

// Arrays. Each gives NULL for NULL, and vb_to_mpich_handles() leaves alone what the call did.
void *vb_from_mpich_handles(struct vb_arena *arena, const int *handles, int64_t length,
                            enum vb_kind kind);
void *vb_mpich_blank_handles(struct vb_arena *arena, const int *handles, int64_t length);
void vb_to_mpich_handles(int *handles, int64_t length, void *const *standard, enum vb_kind kind);
void vb_mpich_requests_end(int *handles, int64_t length, const MPI_Request *standard);
int *vb_from_mpich_values(struct vb_arena *arena, const int *values, int64_t length,
                          int (*translate)(int));
void vb_to_mpich_values(int *values, int64_t length, int (*translate)(int));

// For MPI_T, whose variables are bound to communicators or to nothing.
void *vb_from_mpich_any_handle(const void *address, void **storage);

int vb_from_mpich_errorcode(int code);
int vb_to_mpich_failure(int code);

static inline int vb_to_mpich_errorcode(int code)
{
    return vb_likely(code == MPI_SUCCESS) ? code : vb_to_mpich_failure(code);
}

#define vb_from_mpich_keyval vb_from_mpich_keyval_constant
#define vb_to_mpich_keyval vb_to_mpich_keyval_constant

// MPI_IN_PLACE and MPI_BUFFER_AUTOMATIC are -1 and -2 there, and 1 and 2 here.
static inline void *vb_from_mpich_buffer(const void *buffer)
{
    intptr_t address = (intptr_t)buffer;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the sentinels are integers.
    return vb_unlikely((uintptr_t)address >= (uintptr_t)-2) ? (void *)-address : (void *)buffer;
}

struct vb_mpich_status {
    uint32_t bytes_low;
    uint32_t bytes_high_and_cancelled; // The flag is the lowest bit.
    int source, tag, error;
};

#define VB_UNWRITTEN INT_MIN

static inline bool vb_mpich_is_ignored(const void *status)
{
    return (uintptr_t)status <= VB_MPICH_MPI_STATUS_IGNORE;
}

// A status whose public fields show whether the call wrote them.
static inline MPI_Status *vb_mpich_blank_status(const struct vb_mpich_status *theirs,
                                                MPI_Status *storage)
{
    if (vb_mpich_is_ignored(theirs))
        return MPI_STATUS_IGNORE;
    *storage = (MPI_Status){VB_UNWRITTEN, VB_UNWRITTEN, VB_UNWRITTEN, {0}};
    return storage;
}

static inline void vb_to_mpich_status(struct vb_mpich_status *theirs, const MPI_Status *status)
{
    uint64_t bytes = vb_status_bytes(status);
    theirs->bytes_low = (uint32_t)bytes;
    theirs->bytes_high_and_cancelled = (uint32_t)(bytes >> 32) << 1 | vb_status_cancelled(status);
    if (status->MPI_SOURCE != VB_UNWRITTEN)
        theirs->source = vb_to_mpich_rank(status->MPI_SOURCE);
    if (status->MPI_TAG != VB_UNWRITTEN)
        theirs->tag = vb_to_mpich_status_tag(status->MPI_TAG);
    if (status->MPI_ERROR != VB_UNWRITTEN)
        theirs->error = vb_to_mpich_errorcode(status->MPI_ERROR);
}

MPI_Status *vb_from_mpich_status(const struct vb_mpich_status *theirs, MPI_Status *storage);
MPI_Status *vb_mpich_blank_statuses(struct vb_arena *arena, const struct vb_mpich_status *theirs,
                                    int length);
void vb_to_mpich_statuses(struct vb_mpich_status *theirs, const MPI_Status *statuses, int length);
int vb_mpich_status_copy(const void *from, void *to);
