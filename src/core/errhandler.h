// Error handlers as objects. Raising an error on one is src/api's job.
#pragma once

#include "util/object.h"
#include <mpi.h>

// A user's callback, until it is cast back to its own type.
typedef void vb_callback(void);

// Calls `function` as its language or ABI expects. Runs without the lock.
typedef void vb_errhandler_adapter(vb_callback *function, enum vb_kind kind, void *handle,
                                   int *code);

struct vb_errhandler {
    struct vb_object object;
    enum vb_kind serves;            // VB_KIND_NONE in the predefined ones, which serve all.
    vb_callback *function;          // NULL in the predefined ones.
    vb_errhandler_adapter *adapter; // Another binding sets its own after vb_errhandler_new().
};

VB_EXTERN struct vb_errhandler vb_errors_are_fatal, vb_errors_abort, vb_errors_return;

// NULL for MPI_ERRHANDLER_NULL and for what is no error handler.
static inline struct vb_errhandler *vb_errhandler_of(MPI_Errhandler handle)
{
    if (handle == MPI_ERRORS_ARE_FATAL)
        return &vb_errors_are_fatal;
    if (handle == MPI_ERRORS_ABORT)
        return &vb_errors_abort;
    if (handle == MPI_ERRORS_RETURN)
        return &vb_errors_return;
    return vb_object_of(handle, VB_KIND_ERRHANDLER);
}

struct vb_errhandler *vb_errhandler_new(enum vb_kind serves, vb_callback *function);
struct vb_errhandler *vb_errhandler_retain(struct vb_errhandler *handler);
void vb_errhandler_release(struct vb_errhandler *handler);

// MPI_ERR_ERRHANDLER if the handler was made for another kind of object.
int vb_errhandler_check(const struct vb_errhandler *handler, enum vb_kind kind);

// Puts a new reference to `handler` in `*place`, a member of an object of that kind, and releases
// what was there, if anything. It checks the handler first.
int vb_errhandler_replace(struct vb_errhandler **place, enum vb_kind kind,
                          struct vb_errhandler *handler);

// Calls a handler that has a `function`, letting go of the lock meanwhile. `handle` is that of the
// communicator, window, file or session. Returns the code as the function left it.
int vb_errhandler_call(struct vb_errhandler *handler, void *handle, int code);
