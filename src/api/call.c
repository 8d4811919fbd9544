#include "api/call.h"
#include "api/error.h"
#include "core/comm.h"
#include "mpit/mpit.h"
#include "util/diagnostic.h"
#include "util/memory.h"

static _Atomic bool was_initialized;

static void start(struct vb_call *call, int function, int flags)
{
    *call = (struct vb_call){.facts = {.function = function,
                                       .ranks = {MPI_UNDEFINED, MPI_UNDEFINED},
                                       .tags = {MPI_UNDEFINED, MPI_UNDEFINED}},
                             .flags = flags};
}

VB_COLD static int fail_closed(void)
{
    if (was_initialized)
        return vb_fail(MPI_ERR_OTHER, "MPI has been finalized. Make this call before MPI_Finalize "
                                      "or the last MPI_Session_finalize.");
    return vb_fail(MPI_ERR_OTHER, "MPI is not initialized. Call MPI_Init, MPI_Init_thread or "
                                  "MPI_Session_init first.");
}

void vb_call_enter(struct vb_call *call, int function, int flags, vb_endpoint_set locks)
{
    start(call, function, flags);
    vb_failure_clear();
    if (!vb_lock_fast()) {
        vb_lock_some(locks);
        if (!vb_call_is_plain())
            vb_lock_all();
        call->is_parallel = !vb_holds(VB_ALL_ENDPOINTS);
        if (!call->is_parallel && vb_has_exclusive_work(VB_EXCLUSIVE_CALLS))
            vb_run_exclusive_calls();
    }
    vb_set_current_call(function);
    if (!(vb_slow_flags() & VB_SLOW_CLOSED)) {
        if (!was_initialized)
            was_initialized = true;
    } else if (!(flags & VB_CALL_ANYTIME)) {
        call->error = fail_closed();
    }
}

static VB_ALWAYS_INLINE void keep_owners_handler(struct vb_call *call)
{
    struct vb_object *owner = call->facts.owner = vb_users_object(call->facts.owner);
    if (owner && owner->kind && (owner->kind == VB_KIND_FILE || !(call->flags & VB_CALL_IO)))
        call->owner_blame = (struct vb_blame){vb_errhandler_retain(*vb_errhandler_place(owner)),
                                              vb_object_handle(owner)};
}

bool vb_call_begin(struct vb_call *call)
{
    if (call->is_parallel)
        return !call->error;
    keep_owners_handler(call);
    return !call->error && !(vb_slow_flags() & VB_SLOW_OBSERVED);
}

bool vb_call_observe(struct vb_call *call, const struct vb_handles *handles)
{
    for (int place = 0; !call->error && place < VB_OBSERVERS; place++)
        if (vb_observers[place]) {
            call->observed |= 1 << place;
            vb_observers[place]->enter(&call->facts, handles);
        }
    return !call->error;
}

VB_NOINLINE static void leave_observers(struct vb_call *call)
{
    for (int place = VB_OBSERVERS - 1; place >= 0; place--)
        if ((call->observed & 1 << place) && vb_observers[place])
            vb_observers[place]->leave(&call->facts, call->error);
}

void *vb_call_alloc(struct vb_call *call, int64_t count, size_t size)
{
    void **block = vb_alloc(sizeof(void *) + (size_t)vb_max(count, 0) * size);
    *block = call->arrays;
    call->arrays = block;
    return block + 1;
}

static void free_arrays(struct vb_call *call)
{
    while (call->arrays) {
        void **block = call->arrays;
        call->arrays = *block;
        free(block);
    }
}

// A failed constructor has no object to blame.
static struct vb_blame whom_to_blame(const struct vb_call *call)
{
    struct vb_blame blame = vb_blame_take();
    if (blame.handler)
        return blame;
    if (call->handler) {
        bool for_session = call->handler->serves == VB_KIND_SESSION;
        blame.handle = for_session ? (void *)MPI_SESSION_NULL : (void *)MPI_COMM_NULL;
        blame.handler = call->handler;
    } else if (call->owner_blame.handler) {
        blame = call->owner_blame;
    } else if (call->flags & VB_CALL_IO) {
        blame = (struct vb_blame){vb_default_file_errhandler, MPI_FILE_NULL};
    } else {
        struct vb_comm *comm =
            vb_default_error_comm->object.kind ? vb_default_error_comm : &vb_comm_self;
        blame = (struct vb_blame){comm->errhandler,
                                  comm == &vb_comm_self ? MPI_COMM_SELF : MPI_COMM_WORLD};
    }
    vb_errhandler_retain(blame.handler);
    return blame;
}

VB_COLD static int raise_error(struct vb_call *call)
{
    if (call->is_parallel) {
        vb_lock_all();
        keep_owners_handler(call);
    }
    struct vb_blame blame = whom_to_blame(call);
    int code = vb_error_code(call->error, vb_call_name(call->facts.function));
    code = vb_error_raise(blame.handler, blame.handle, code);
    vb_errhandler_release(blame.handler);
    vb_failure_clear();
    return code;
}

int vb_call_leave(struct vb_call *call)
{
    free_arrays(call);
    if (call->observed)
        leave_observers(call);
    int code = call->error ? raise_error(call) : MPI_SUCCESS;
    vb_errhandler_release(call->owner_blame.handler);
    if (vb_unlikely(vb_slow_flags() & VB_SLOW_EVENTS)) {
        vb_lock_all();
        vb_mpit_deliver_events();
    }
    vb_unlock();
    return code;
}

int vb_call_fail(int function, struct vb_object *owner, int error)
{
    struct vb_call call;
    start(&call, function, 0);
    call.facts.owner = owner;
    call.error = error;
    call.is_parallel = true;
    return vb_call_leave(&call);
}
