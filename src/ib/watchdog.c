// Gives up on a handshake that gets no answer, and on requests that the driver never completes.
//
// Time is counted in the watchdog's own ticks, so none passes while this process is stopped. Nor
// do the ticks count in which the peer is paused.
#include "boot/boot.h"
#include "ib/connect.h"
#include "util/clock.h"

#define TICKS 32 // In VERBATIM_IB_TIMEOUT.
#define ASK_AFTER 3
// With the wait for a probe before it, this fits the time limit. It is more than an adapter's
// retries take.
#define GIVE_UP_AFTER 22
#define SOFT_ROCE_VENDOR 0xffffff

static void tick(struct vb_timer *timer);

struct vb_timer vb_ib_watchdog = {.expired = tick};
static int64_t blocked_time; // Since the last tick.

void vb_ib_watchdog_start(void)
{
    if (!vb_timer_is_set(&vb_ib_watchdog))
        vb_timer_set(&vb_ib_watchdog, vb_ib_timeout / TICKS);
}

void vb_ib_watchdog_count(int64_t nanoseconds)
{
    blocked_time += nanoseconds;
}

static bool is_connecting(const struct vb_ib_link *connection)
{
    return connection->retry_pause && !connection->is_ready;
}

static bool is_waiting(const struct vb_ib_qp *qp)
{
    return !vb_list_is_empty(&qp->works) || (qp->index == 0 && is_connecting(qp->connection));
}

static enum vb_ib_liveness liveness_of(struct vb_ib_link *connection)
{
    struct vb_ib_card address;
    if (connection->peer->id == vb_boot.rank)
        return VB_IB_RUNNING;
    return vb_ib_address_of(connection, &address)
               ? vb_ib_liveness_ask(&connection->check, &address.listener)
               : VB_IB_NO_SIGN;
}

// A send rightly waits for ever while a paused peer has no buffer for it. Where TCP cannot tell
// whether that is so, it is left to the adapter to report a silent peer. Soft-RoCE never does.
static bool is_excused(const struct vb_ib_qp *qp, enum vb_ib_liveness liveness)
{
    if (liveness == VB_IB_RUNNING)
        return false;
    bool may_lack_buffer = qp->index == 0 && qp->connection->is_ready &&
                           qp->rail->port.device.vendor_id != SOFT_ROCE_VENDOR;
    return (liveness == VB_IB_PAUSED || may_lack_buffer) && !vb_ib_port_is_down(&qp->rail->port);
}

// True if the connection still waits for anything.
static bool examine(struct vb_ib_link *connection, int64_t step)
{
    int64_t tick_time = vb_ib_timeout / TICKS, longest = -1;
    for (struct vb_ib_qp *qp = connection->qps; qp < connection->qps + VB_IB_QPS_MAX; qp++)
        if (is_waiting(qp))
            longest = vb_max(longest, qp->silence);
    bool asks = longest >= ASK_AFTER * tick_time;
    enum vb_ib_liveness liveness = asks ? liveness_of(connection) : VB_IB_RUNNING;
    if (!asks)
        vb_ib_liveness_end(&connection->check);
    for (struct vb_ib_qp *qp = connection->qps; qp < connection->qps + VB_IB_QPS_MAX; qp++) {
        if (!is_waiting(qp) || is_excused(qp, liveness))
            continue;
        qp->silence += step;
        if (qp->silence < GIVE_UP_AFTER * tick_time)
            continue;
        if (is_connecting(connection))
            vb_ib_connect_give_up(connection);
        else
            vb_ib_qp_fail_by_stall(qp, liveness == VB_IB_RUNNING);
    }
    return longest >= 0;
}

static void tick(VB_UNUSED struct vb_timer *timer)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++)
        while (vb_ib_work_reap(rail))
            vb_ib_note_activity();
    // A long block must leave time to ask.
    int64_t step = vb_min(vb_max(vb_ib_timeout / TICKS, blocked_time), vb_ib_timeout / 4);
    blocked_time = 0;
    bool goes_on = false;
    VB_LIST_EACH (each, &vb_ib_connections.all)
        if (!vb_ib_connection_at(each)->failure)
            goes_on |= examine(vb_ib_connection_at(each), step);
    if (goes_on)
        vb_ib_watchdog_start();
}
