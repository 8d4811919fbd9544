#include "api/errhandlers.h"
#include "api/error.h"
#include "core/call.h"
#include "core/comm.h"

struct vb_errhandler *vb_default_file_errhandler = &vb_errors_return;

static struct vb_errhandler **place_of(struct vb_object *owner)
{
    return owner ? vb_errhandler_place(owner) : &vb_default_file_errhandler;
}

int vb_errhandler_set(void *owner, struct vb_errhandler *handler)
{
    const struct vb_object *object = owner;
    if (owner == &vb_comm_self)
        vb_default_error_comm = &vb_comm_self;
    return vb_errhandler_replace(place_of(owner), object ? object->kind : VB_KIND_FILE, handler);
}

int vb_errhandler_get(void *owner, struct vb_errhandler **handler)
{
    *handler = vb_errhandler_retain(*place_of(owner));
    return MPI_SUCCESS;
}

int vb_errhandler_invoke(void *owner, int code)
{
    vb_error_raise(*place_of(owner), owner ? vb_object_handle(owner) : MPI_FILE_NULL, code);
    return MPI_SUCCESS;
}
