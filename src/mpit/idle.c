#include "mpit/idle.h"
#include "coll/state.h"
#include "generated/calls.h"
#include "p2p/transfer.h"
#include "util/clock.h"

#define FLAGGED_BYTES (4 * VB_KIB) // Less is copied sooner than a flag crosses between cores.
#define BULK_BYTES VB_EAGER_MAX    // Latency is nothing beside more.
#define KERNEL_ANSWER_LASTS (20 * VB_MICROSECOND)

static const struct vb_shared_coll *segment_of(const struct vb_observation *call)
{
    if (vb_max(call->bytes[VB_OUTGOING], call->bytes[VB_INCOMING]) < FLAGGED_BYTES ||
        call->tags[VB_OUTGOING] != MPI_UNDEFINED || call->tags[VB_INCOMING] != MPI_UNDEFINED ||
        !call->owner || call->owner->kind != VB_KIND_COMM)
        return NULL;
    const struct vb_coll_state *state = ((const struct vb_comm *)call->owner)->coll;
    return state && state->shared.size ? &state->shared : NULL;
}

struct vb_idle_call vb_idle_call_of(const struct vb_observation *facts)
{
    return (struct vb_idle_call){.takes_lock = facts->function == VB_MPI_Win_lock ||
                                               facts->function == VB_MPI_Win_lock_all,
                                 .is_of_file = facts->owner && facts->owner->kind == VB_KIND_FILE,
                                 .shared = segment_of(facts)};
}

void vb_idle_tell_neighbours(const struct vb_idle_call *call, bool is_moving)
{
    _Atomic bool *flag = call->shared ? &call->shared->own->is_moving : NULL;
    if (flag && atomic_load_explicit(flag, memory_order_relaxed) != is_moving)
        atomic_store_explicit(flag, is_moving, memory_order_relaxed);
}

static bool awaits_moving_member(const struct vb_shared_coll *shared,
                                 const struct vb_waiter *waiter)
{
    for (int member = 0; shared && member < shared->size; member++)
        if (waiter->sleepers == &shared->head->members[member].sleepers)
            return atomic_load_explicit(&shared->head->members[member].is_moving,
                                        memory_order_relaxed);
    return false;
}

static bool awaits_data(const struct vb_idle_call *call, const struct vb_waiter *waiter)
{
    if (waiter->sleepers)
        return awaits_moving_member(call->shared, waiter);
    const struct vb_object *owner = waiter->request ? waiter->request->owner : NULL;
    if (owner ? owner->kind == VB_KIND_FILE : call->is_of_file) // Collectives await messages too.
        return vb_list_is_empty(&vb_main_endpoint.posted);
    return waiter->awaits_data || (owner && owner->kind == VB_KIND_WIN);
}

static const struct vb_peer *kernel_sends_to(int64_t now)
{
    static const struct vb_peer *peer;
    static int64_t asked_at;
    if (now - asked_at < KERNEL_ANSWER_LASTS)
        return peer;
    asked_at = now;
    peer = NULL;
    VB_EACH_OPEN_TRANSPORT (transport)
        if (!peer && transport->still_sends_to)
            peer = transport->still_sends_to();
    return peer;
}

struct vb_idleness vb_idle_judge(const struct vb_idle_call *call, const struct vb_waiter *waiter,
                                 int64_t now)
{
    if (call->takes_lock)
        return (struct vb_idleness){.reason = VB_WAITING};
    bool moves = waiter && awaits_data(call, waiter);
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        VB_LIST_EACH (link, &vb_endpoints[index].transfers) {
            const struct vb_transfer *transfer = VB_CONTAINER(link, struct vb_transfer, in_flight);
            if (transfer->stage == VB_STAGE_REQUESTED)
                continue;
            moves = true;
            if (transfer->size > BULK_BYTES && !transfer->peer->main->transport->is_local &&
                transfer->stage != VB_STAGE_QUEUED)
                return (struct vb_idleness){VB_MOVING, transfer->peer};
        }
    const struct vb_peer *receiver = kernel_sends_to(now);
    VB_EACH_OPEN_TRANSPORT (transport)
        moves |= transport->is_busy && transport->is_busy();
    return (struct vb_idleness){moves || receiver ? VB_MOVING : VB_WAITING, receiver};
}
