// Finds peers that are gone: probes those that are long awaited, and gives up on a handshake that
// gets no answer and on requests that the driver never completes.
//
// Time is counted in the watchdog's own ticks, so none passes while this process is stopped. Nor
// do the ticks count in which the peer is paused.
#include "boot/boot.h"
#include "ib/connect.h"
#include "ib/ib.h"
#include "util/clock.h"
#include <string.h>

#define ASK_AFTER 3 // Ticks.
#define LEFT_AFTER 5
// With the wait for a probe before it, this fits the time limit. It is more than an adapter's
// retries take.
#define GIVE_UP_AFTER 22

static uint64_t probes;
VB_COUNTER(probes, "ib_probes", VB_EVENTS, "Checks that a long-awaited peer can be reached.");

void vb_ib_probe(struct vb_peer *peer)
{
    struct vb_ib_connection *connection = vb_ib_connect(peer);
    struct vb_ib_qp *qp = &connection->first;
    // Whatever is under way will fail if the peer is gone.
    bool is_needed = connection->is_flowing
                         ? !vb_ib_flow_is_relied_on(&connection->datagrams->flow)
                         : connection->is_ready && !connection->is_probing && vb_ib_qp_has_room(qp);
    if (!is_needed || vb_now() - connection->probe_time < vb_ib_timeout / 8)
        return;
    connection->probe_time = vb_now();
    probes++;
    connection->is_probing = connection->is_ready;
    if (connection->is_ready)
        vb_ib_qp_post_empty(qp, VB_IB_FOR_PROBE);
    else
        vb_ib_send_staged(connection->datagrams, VB_IB_CREDITS, 0, 0);
}

static bool is_connecting(const struct vb_ib_connection *connection)
{
    return connection->retry_pause && !connection->is_established;
}

static bool flow_is_waiting(const struct vb_ib_connection *connection)
{
    const struct vb_ib_datagram_end *end = connection->datagrams;
    return end && (end->flow.queued > 0 || end->fetch_count > 0);
}

static bool is_waiting(const struct vb_ib_qp *qp)
{
    return !vb_list_is_empty(&qp->works) ||
           (qp->index == 0 && (is_connecting(qp->connection) || flow_is_waiting(qp->connection)));
}

static enum vb_liveness liveness_of(struct vb_ib_connection *connection)
{
    struct vb_peer *peer = connection->peer;
    if (peer->id == vb_boot.rank)
        return VB_RUNNING;
    // It may have called us. Nobody gives another job's addresses, or any while MPI is not in use.
    if ((peer->id >= vb_boot.size || !vb_boot.is_in_use) && !vb_directory_known_address(peer->id))
        return VB_NO_SIGN;
    const struct vb_peer_address *address = vb_peer_address(peer);
    if (!address)
        return VB_PAUSED;
    struct vb_ib_peer_address part = vb_ib_part_of(address);
    struct vb_liveness_paths paths = {0};
    for (int rail = 0; rail < VB_RDMA_RAILS_MAX; rail++)
        if (part.rails[rail].address.gid_type == IBV_GID_TYPE_ROCE_V2)
            memcpy(&paths.ips[paths.count++], part.rails[rail].address.gid, sizeof *paths.ips);
    return vb_liveness_ask(&connection->check, address, &paths, vb_ib_timeout / VB_IB_TICKS);
}

// A send rightly waits for ever while a paused peer has no buffer for it. Where TCP cannot tell
// whether that is so, it is left to the adapter to report a silent peer. Soft-RoCE never does.
static bool may_keep_waiting(const struct vb_ib_qp *qp, enum vb_liveness liveness)
{
    if (liveness == VB_RUNNING)
        return false;
    bool may_lack_buffer = qp->index == 0 && qp->connection->is_ready &&
                           qp->rail->port.device.vendor_id != VB_IB_SOFT_ROCE_VENDOR;
    return (liveness == VB_PAUSED || may_lack_buffer) && !vb_ib_port_is_down(&qp->rail->port);
}

// The peer was free to end, and its goodbye may have been lost. So may its notice that it has
// finalised, if we have too and wait only to tell it so.
static bool may_have_left(const struct vb_ib_connection *connection)
{
    return flow_is_waiting(connection) &&
           (connection->peer->has_finalized ||
            (vb_ib.phase >= VB_PHASE_FINALIZED &&
             !vb_ib_flow_is_relied_on(&connection->datagrams->flow)));
}

static void fail_by_stall(struct vb_ib_qp *qp, bool peer_runs)
{
    const struct vb_ib_rail *rail = qp->rail;
    if (peer_runs && !qp->connection->is_ready && !vb_ib_port_is_down(&rail->port))
        vb_failure_set("%s gets no answer to its datagrams, though the peer is running. A link on "
                       "the way is down, or drops them. Run \"verbatim-info --check\" under "
                       "mpirun. On a congested network, raise VERBATIM_IB_TIMEOUT.",
                       rail->port.name);
    else if (peer_runs && !vb_ib_port_is_down(&rail->port))
        vb_failure_set(
            "%s completes no request, though the peer is running. A link on the way is "
            "down, or the driver has stalled, as soft-RoCE's does when packets are lost. "
            "Run \"verbatim-info --check\" under mpirun. On a congested network, raise "
            "VERBATIM_IB_TIMEOUT.",
            rail->port.name);
    else
        vb_failure_set("%s gets no answer. %s", rail->port.name, vb_ib_silence_advice(rail));
    vb_ib_qp_break(qp);
    if (!qp->connection->failure)
        vb_ib_qp_close(qp); // It was on trial.
}

// True if the connection still waits for anything.
static bool examine(struct vb_ib_connection *connection, int64_t step)
{
    int64_t tick_time = vb_ib_timeout / VB_IB_TICKS, longest = -1;
    VB_IB_EACH_QP (qp, connection)
        if (is_waiting(qp))
            longest = vb_max(longest, qp->silence);
    bool asks = longest >= ASK_AFTER * tick_time;
    enum vb_liveness liveness = asks ? liveness_of(connection) : VB_RUNNING;
    if (!asks)
        vb_liveness_end(&connection->check);
    VB_IB_EACH_QP (qp, connection) {
        if (!is_waiting(qp) || may_keep_waiting(qp, liveness))
            continue;
        qp->silence += step;
        bool has_left = liveness == VB_NO_SIGN && may_have_left(connection);
        if (qp->silence < (has_left ? LEFT_AFTER : GIVE_UP_AFTER) * tick_time)
            continue;
        if (is_connecting(connection))
            vb_ib_connect_give_up(connection);
        else
            fail_by_stall(qp, liveness == VB_RUNNING);
    }
    return longest >= 0;
}

void vb_ib_watchdog_tick(VB_UNUSED struct vb_timer *timer)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++)
        rail->sends.has_fired = true; // An unsignalled request may have failed.
    while (vb_ib_works_reap_early())
        continue;
    // A long block must leave time to ask.
    int64_t step = vb_min(vb_max(vb_ib_timeout / VB_IB_TICKS, vb_ib_connections.blocked_time),
                          vb_ib_timeout / 4);
    vb_ib_connections.blocked_time = 0;
    bool goes_on = false;
    VB_EACH_PEER (peer)
        if (peer->ib && !peer->ib->failure)
            goes_on |= examine(peer->ib, step);
    if (goes_on)
        vb_ib_watchdog_start();
}
