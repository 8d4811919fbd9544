#include "core/call.h"
#include "core/comm.h"
#include "core/errhandler.h"
#include "generated/calls.h"

uint16_t vb_biased_call;
struct vb_observer vb_observer;

static _Thread_local struct vb_blame blame;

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
