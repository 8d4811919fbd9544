#include "osc/lease.h"
#include "osc/load_store.h"

VB_ENDPOINT_COUNTER(leases, "osc_leases", VB_EVENTS,
                    "Times that this rank got the right to use a target's adapter for atomics.");

static void end_lease(struct vb_target *target)
{
    if (target->lease >= VB_LEASE_ENDED)
        return;
    target->lease = VB_LEASE_ENDED;
    target->leased_fetches = target->shortcut.fetches_started;
}

int vb_lease_take(struct vb_target *target)
{
    uint64_t is_closed = true;
    vb_sync_store(target, vb_lease_mark_of(target->win->rank), true);
    int error = vb_sync_read(target, VB_SYNC_LEASES_CLOSED, 1, &is_closed);
    if (error || is_closed) {
        end_lease(target);
    } else if (target->lease == VB_LEASE_UNTRIED) { // A recall may have come during the wait.
        target->lease = VB_LEASE_HELD;
        leases[target->win->endpoint->index].value++;
    }
    return error;
}

int vb_lease_give_up(struct vb_target *target)
{
    end_lease(target);
    int error = vb_target_is_mapped(target)
                    ? vb_operation_finish(vb_am_ask(target, VB_AM_HAND_OVER, 0, 0, NULL, 0))
                    : MPI_SUCCESS;
    if (!error)
        target->lease = VB_LEASE_NONE;
    return error;
}

// Other operations do not count: they may be waiting for this very handover.
static bool is_in_use(const struct vb_target *target)
{
    VB_LIST_EACH (link, &target->operations)
        if (VB_CONTAINER(link, struct vb_operation, link)->kind == VB_OPERATION_ATOMIC)
            return true;
    return !vb_rdma_has_fetched(&target->shortcut, target->leased_fetches);
}

void vb_lease_answer(const struct vb_win *win, struct vb_peer *from, uint64_t window)
{
    struct vb_target *target = win ? vb_target_if_used(win, from) : NULL;
    if (target)
        end_lease(target);
    vb_lease_send(from, window, target && is_in_use(target) ? VB_LEASE_IN_USE : VB_LEASE_RETURN);
}
