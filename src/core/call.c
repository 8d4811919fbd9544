#include "core/call.h"
#include "core/comm.h"
#include "core/errhandler.h"
#include "core/request.h"
#include "generated/calls.h"

uint16_t vb_biased_call;
const struct vb_observer *_Atomic vb_observers[VB_OBSERVERS];

static _Thread_local struct vb_blame blame;
static struct vb_pool distinct_requests;

// The bias may have ended during the call.
int vb_current_call(void)
{
    return vb_lock_holder.function ?: vb_biased_call;
}

int vb_call_count(void)
{
    return VB_CALLS;
}

const char *vb_call_name(int function)
{
    static const char *const names[] = {VB_CALL_NAMES};
    return names[function];
}

struct vb_errhandler **vb_errhandler_place(struct vb_object *owner)
{
    return (struct vb_errhandler **)(owner + 1);
}

void vb_blame(struct vb_object *owner)
{
    vb_lock_process();
    owner = vb_users_object(owner);
    struct vb_blame earlier = vb_blame_take();
    if (earlier.handler)
        vb_errhandler_release(earlier.handler);
    if (owner)
        blame = (struct vb_blame){vb_errhandler_retain(*vb_errhandler_place(owner)),
                                  vb_object_handle(owner)};
}

struct vb_blame vb_blame_take(void)
{
    struct vb_blame taken = blame;
    blame.handler = NULL;
    return taken;
}

void vb_observer_set(enum vb_observer_place place, const struct vb_observer *observer)
{
    vb_observers[place] = observer;
    vb_slow_flag_set(VB_SLOW_OBSERVED,
                     vb_observers[VB_OBSERVER_OF_TIME] || vb_observers[VB_OBSERVER_OF_CORRECTNESS]);
}

static void destroy_distinct_request(struct vb_request *request)
{
    vb_pool_put(&distinct_requests, request);
}

struct vb_request *vb_distinct_request(MPI_Request *handle)
{
    static const struct vb_request_kind kind = {.destroy = destroy_distinct_request};
    if (*handle == vb_request_handle(&vb_request_finished)) {
        struct vb_request *request = vb_pool_get(&distinct_requests, sizeof *request);
        vb_request_init(request, &kind, &vb_main_endpoint, NULL);
        request->state = VB_REQUEST_DONE;
        *handle = vb_request_handle(request);
    }
    return vb_request_of(*handle);
}
