// Values of a foreign ABI, which is another MPI library's, to and from the standard ABI's. This
// folder is compiled once for each. Its layout.h gives the types of a handle and a status, and:
//
//   vb_from_foreign_handle, vb_to_foreign_handle   What is no handle stays none.
//   vb_foreign_handle_to_int, _from_int            Between its handles in C and in Fortran.
//   vb_foreign_status_put, _get                    A status's private part.
#pragma once

#ifdef VB_FOR_OPENMPI
#include "api/openmpi/layout.h"
#else
#include "api/mpich/layout.h"
#endif

#include "api/arena.h"
#include "core/status.h"
#include "dt/construct.h"
#include <limits.h>

// Arrays. Each gives NULL for NULL, and vb_to_foreign_handles() leaves alone what the call did.
void *vb_from_foreign_handles(struct vb_arena *arena, const vb_foreign_handle *handles,
                              int64_t length, enum vb_kind kind);
void *vb_foreign_blank_handles(struct vb_arena *arena, const vb_foreign_handle *handles,
                               int64_t length);
void vb_to_foreign_handles(vb_foreign_handle *handles, int64_t length, void *const *standard,
                           enum vb_kind kind);
void vb_foreign_requests_end(vb_foreign_handle *handles, int64_t length,
                             const MPI_Request *standard);
int *vb_from_foreign_values(struct vb_arena *arena, const int *values, int64_t length,
                            int (*translate)(int));
void vb_to_foreign_values(int *values, int64_t length, int (*translate)(int));

// For MPI_T, whose variables are bound to communicators or to nothing.
void *vb_from_foreign_any_handle(const void *address, void **storage);

int vb_from_foreign_errorcode(int code);
int vb_to_foreign_failure(int code);

// Where codes are only classes, this finds the detail of the class's latest error.
int vb_foreign_detailed_code(int standard_code);

static inline int vb_to_foreign_errorcode(int code)
{
    return vb_likely(code == MPI_SUCCESS) ? code : vb_to_foreign_failure(code);
}

#define vb_from_foreign_keyval vb_from_foreign_keyval_constant
#define vb_to_foreign_keyval vb_to_foreign_keyval_constant

// The standard ABI's constant for the default is 19, which elsewhere is a size like any other.
static inline int vb_from_foreign_darg(int darg)
{
    return darg == MPI_DISTRIBUTE_DFLT_DARG ? VB_DARG_19 : vb_from_foreign_darg_constant(darg);
}

static inline int vb_to_foreign_darg(int darg)
{
    return darg == VB_DARG_19 ? MPI_DISTRIBUTE_DFLT_DARG : vb_to_foreign_darg_constant(darg);
}

static inline void *vb_from_foreign_buffer(const void *buffer)
{
    if (vb_unlikely((intptr_t)buffer == VB_FOREIGN_MPI_IN_PLACE))
        return MPI_IN_PLACE;
    return (void *)buffer;
}

static inline void *vb_from_foreign_address(const void *address)
{
    return (intptr_t)address == VB_FOREIGN_MPI_BUFFER_AUTOMATIC ? MPI_BUFFER_AUTOMATIC
                                                                : vb_from_foreign_buffer(address);
}

static inline void *vb_from_foreign_weights(const int *weights)
{
    if ((intptr_t)weights == VB_FOREIGN_MPI_UNWEIGHTED)
        return MPI_UNWEIGHTED;
    return (intptr_t)weights == VB_FOREIGN_MPI_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : (void *)weights;
}

static inline void *vb_from_foreign_pvar(MPI_T_pvar_handle handle)
{
    return (intptr_t)handle == VB_FOREIGN_MPI_T_PVAR_ALL_HANDLES ? MPI_T_PVAR_ALL_HANDLES : handle;
}

// For a buffer that is smaller than the standard ABI's. `length` may be NULL.
void vb_to_foreign_text(char *theirs, size_t room, const char *text, int *length);

#define VB_UNWRITTEN INT_MIN

static inline bool vb_foreign_is_ignored(const void *status)
{
    return (uintptr_t)status <= VB_FOREIGN_MPI_STATUS_IGNORE;
}

// A status whose public fields show whether the call wrote them.
static inline MPI_Status *vb_foreign_blank_status(const vb_foreign_status *theirs,
                                                  MPI_Status *storage)
{
    if (vb_foreign_is_ignored(theirs))
        return MPI_STATUS_IGNORE;
    *storage = (MPI_Status){VB_UNWRITTEN, VB_UNWRITTEN, VB_UNWRITTEN, {0}};
    return storage;
}

static inline void vb_to_foreign_status(vb_foreign_status *theirs, const MPI_Status *status)
{
    vb_foreign_status_put(theirs, vb_status_bytes(status), vb_status_cancelled(status));
    if (status->MPI_SOURCE != VB_UNWRITTEN)
        theirs->source = vb_to_foreign_rank(status->MPI_SOURCE);
    if (status->MPI_TAG != VB_UNWRITTEN)
        theirs->tag = vb_to_foreign_status_tag(status->MPI_TAG);
    if (status->MPI_ERROR != VB_UNWRITTEN)
        theirs->error = vb_to_foreign_errorcode(status->MPI_ERROR);
}

MPI_Status *vb_from_foreign_status(const vb_foreign_status *theirs, MPI_Status *storage);
MPI_Status *vb_foreign_blank_statuses(struct vb_arena *arena, const vb_foreign_status *theirs,
                                      int length);
void vb_to_foreign_statuses(vb_foreign_status *theirs, const MPI_Status *statuses, int length);
int vb_foreign_status_convert(const void *from, void *to);
