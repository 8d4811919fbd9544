#include "core/errhandler.h"
#include "core/endpoint.h"
#include "util/diagnostic.h"
#include "util/pool.h"

struct vb_errhandler vb_errors_are_fatal = {
    .object = VB_OBJECT_PREDEFINED(VB_KIND_ERRHANDLER, MPI_ERRORS_ARE_FATAL)};
struct vb_errhandler vb_errors_abort = {
    .object = VB_OBJECT_PREDEFINED(VB_KIND_ERRHANDLER, MPI_ERRORS_ABORT)};
struct vb_errhandler vb_errors_return = {
    .object = VB_OBJECT_PREDEFINED(VB_KIND_ERRHANDLER, MPI_ERRORS_RETURN)};

static struct vb_pool pool;

// The four kinds of function differ only in the type of handle that they point to.
static void call_c(vb_callback *function, enum vb_kind kind VB_UNUSED, void *handle, int *code)
{
    MPI_Comm typed = handle;
    ((MPI_Comm_errhandler_function *)function)(&typed, code);
}

struct vb_errhandler *vb_errhandler_new(enum vb_kind serves, vb_callback *function)
{
    struct vb_errhandler *handler = vb_pool_get(&pool, sizeof(struct vb_errhandler));
    *handler = (struct vb_errhandler){.serves = serves, .function = function, .adapter = call_c};
    vb_object_init(&handler->object, VB_KIND_ERRHANDLER);
    return handler;
}

struct vb_errhandler *vb_errhandler_retain(struct vb_errhandler *handler)
{
    if (!vb_object_is_predefined(&handler->object))
        vb_object_retain(&handler->object);
    return handler;
}

void vb_errhandler_release(struct vb_errhandler *handler)
{
    if (!handler || vb_object_is_predefined(&handler->object) ||
        !vb_object_release(&handler->object))
        return;
    vb_object_retire(&handler->object);
    vb_pool_put(&pool, handler);
}

int vb_errhandler_check(const struct vb_errhandler *handler, enum vb_kind kind)
{
    if (handler->serves != VB_KIND_NONE && handler->serves != kind)
        return vb_fail(MPI_ERR_ERRHANDLER, "the error handler was created for a %s, not a %s.",
                       vb_kind_name(handler->serves), vb_kind_name(kind));
    return MPI_SUCCESS;
}

int vb_errhandler_replace(struct vb_errhandler **place, enum vb_kind kind,
                          struct vb_errhandler *handler)
{
    int error = vb_errhandler_check(handler, kind);
    if (error)
        return error;
    vb_errhandler_retain(handler);
    vb_errhandler_release(*place);
    *place = handler;
    return MPI_SUCCESS;
}

int vb_errhandler_call(struct vb_errhandler *handler, void *handle, int code)
{
    struct vb_errhandler copy = *handler; // It may be freed once the lock is let go.
    vb_unlock();
    copy.adapter(copy.function, copy.serves, handle, &code);
    vb_lock();
    return code;
}
