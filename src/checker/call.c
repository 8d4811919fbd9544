#include "checker/call.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "io/file.h"
#include "osc/window.h"

uint64_t vb_checked_calls;

static struct vb_pool pool;
static struct vb_list open_calls = VB_LIST_INIT(open_calls);
static _Thread_local struct vb_checked_call *innermost;

static struct vb_comm *comm_of(struct vb_object *owner)
{
    switch (owner ? owner->kind : VB_KIND_NONE) {
    case VB_KIND_COMM:
        return (struct vb_comm *)owner;
    case VB_KIND_WIN:
        return ((struct vb_win *)owner)->comm;
    case VB_KIND_FILE:
        return ((struct vb_file *)owner)->comm;
    default:
        return NULL;
    }
}

struct vb_checked_call *vb_checked_call_open(const struct vb_observation *facts,
                                             const struct vb_handles *handles)
{
    struct vb_checked_call *call = vb_pool_get(&pool, sizeof *call);
    *call = (struct vb_checked_call){
        .outer = innermost,
        .number = ++vb_checked_calls,
        .site = vb_site_of(facts->function, handles->details->return_address),
        .facts = *facts,
        .handles = *handles,
        .details = *handles->details,
        .comm = comm_of(facts->owner),
        .is_on_window = facts->owner && facts->owner->kind == VB_KIND_WIN,
        .given = call->given,
        .given_room = call->given_room};
    vb_list_append(&open_calls, &call->link);
    return innermost = call;
}

void vb_checked_call_close(struct vb_checked_call *call)
{
    innermost = call->outer;
    vb_list_remove(&call->link);
    vb_pool_put(&pool, call);
}

struct vb_checked_call *vb_innermost_call(void)
{
    return innermost;
}

const struct vb_checked_call *vb_latest_open_call(void)
{
    return vb_list_is_empty(&open_calls)
               ? NULL
               : VB_CONTAINER(open_calls.previous, struct vb_checked_call, link);
}

bool vb_is_checked(int id)
{
    const struct vb_peer_address *address =
        id < vb_boot.size ? &vb_own_address : vb_directory_known_address(id);
    return address && address->checks_program;
}

bool vb_job_has_failure(void)
{
    static int failures_seen;
    static bool has_failure;
    if (has_failure || failures_seen == vb_peers.failures)
        return has_failure;
    failures_seen = vb_peers.failures;
    VB_EACH_PEER (peer)
        has_failure |= peer->failure && (peer->id < vb_boot.size || vb_boot.fault_tolerant);
    return has_failure;
}
