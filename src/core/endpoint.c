#include "core/endpoint.h"
#include "util/sleep.h"

#define EMPTY(at, list) .list = VB_LIST_INIT(vb_endpoints[at].list)
#define PART(at, gauge)                                                                            \
    .gauge.next = (at) + 1 < VB_ENDPOINTS ? &vb_endpoints[((at) + 1) % VB_ENDPOINTS].gauge : NULL
#define ENDPOINT(at)                                                                               \
    {                                                                                              \
        .index = (at), EMPTY(at, posted), EMPTY(at, unexpected), EMPTY(at, transfers),             \
        EMPTY(at, backlogged), EMPTY(at, tasks), EMPTY(at, deferred_calls),                        \
        PART(at, posted_length), PART(at, unexpected_length), PART(at, unexpected_bytes)           \
    }
#define FOUR(from) ENDPOINT(from), ENDPOINT((from) + 1), ENDPOINT((from) + 2), ENDPOINT((from) + 3)

struct vb_endpoint vb_endpoints[] = {FOUR(0), FOUR(4), FOUR(8), FOUR(12)};
_Static_assert(VB_ENDPOINTS == 16, "each is initialised");

int vb_endpoint_count = 1;

_Atomic unsigned vb_exclusive_work;
static struct vb_list exclusive_calls = VB_LIST_INIT(exclusive_calls);

void vb_run_exclusively(struct vb_exclusive_call *call, void (*run)(struct vb_exclusive_call *))
{
    if (vb_holds(VB_ALL_ENDPOINTS) && !vb_has_exclusive_work(VB_EXCLUSIVE_CALLS)) {
        run(call);
        return;
    }
    vb_lock_process();
    call->run = run;
    vb_list_append(&exclusive_calls, &call->link);
    vb_exclusive_work |= VB_EXCLUSIVE_CALLS;
    vb_watch_note_work();
    vb_sleepers_wake(VB_ALL_ENDPOINTS, call); // The poller, that is.
}

void vb_run_exclusive_calls(void)
{
    while (!vb_list_is_empty(&exclusive_calls)) {
        struct vb_exclusive_call *call =
            VB_CONTAINER(exclusive_calls.next, struct vb_exclusive_call, link);
        vb_list_remove(&call->link);
        call->run(call);
    }
    vb_exclusive_work &= ~VB_EXCLUSIVE_CALLS;
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
}
