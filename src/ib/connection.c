#include "ib/connection.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/clock.h"
#include "util/event.h"
#include "util/memory.h"

// From stopping a queue pair to destroying it, so that the receives it took can come back. Not
// every device sends the event that would tell when they have.
#define FLUSH_TIME (20 * VB_MILLISECOND)

static uint64_t connections;
VB_COUNTER(connections, "ib_connections", VB_EVENTS, "Peers connected to over verbs.");
VB_EVENT(connected, "ib_connected", "A connection to a peer became ready.", "peer");

struct vb_ib_connections vb_ib_connections = {.waiting = VB_LIST_INIT(vb_ib_connections.waiting)};

void vb_ib_qp_init(struct vb_ib_connection *connection, int index)
{
    struct vb_ib_qp *qp = vb_ib_qp_at(connection, index);
    *qp = (struct vb_ib_qp){.connection = connection, .index = index};
    vb_list_init(&qp->works);
}

bool vb_ib_is_lower_end(const struct vb_ib_connection *connection)
{
    struct vb_name peer = vb_directory_name(connection->peer->id);
    return vb_boot.job != peer.job ? vb_boot.job < peer.job : vb_boot.rank < peer.rank;
}

bool vb_ib_connection_establish(struct vb_ib_connection *connection)
{
    if (connection->is_established || connection->failure)
        return false;
    vb_timer_cancel(&connection->retry_timer);
    connection->is_established = true;
    connection->first.silence = 0;
    connection->probe_time = vb_now();
    connections++;
    vb_event_raise(connected, connection->peer->id);
    vb_ib_note_activity();
    return true;
}

void vb_ib_connection_use_qp(struct vb_ib_connection *connection)
{
    connection->is_ready = true;
    connection->credits = connection->first.remote.credits;
    vb_ib_note_activity();
}

void vb_ib_connection_become_ready(struct vb_ib_connection *connection)
{
    if (vb_ib_connection_establish(connection))
        vb_ib_connection_use_qp(connection);
}

void vb_ib_connection_wait(struct vb_ib_connection *connection)
{
    if (vb_list_is_empty(&connection->waiting_link) && !connection->failure)
        vb_list_append(&vb_ib_connections.waiting, &connection->waiting_link);
    vb_watch_note_work();
}

void vb_ib_watchdog_start(void)
{
    if (!vb_timer_is_set(&vb_ib_connections.watchdog))
        vb_timer_set(&vb_ib_connections.watchdog, vb_ib_timeout / VB_IB_TICKS);
}

void vb_ib_connection_break(struct vb_ib_connection *connection)
{
    if (connection->failure)
        return;
    if (!connection->is_established && !connection->peer->failure)
        vb_ib_name_way_round();
    connection->failure = vb_format("%s", vb_failure());
    connection->is_established = connection->is_flowing = connection->is_ready = false;
    connection->credits = 0;
    vb_list_detach(&connection->waiting_link);
    struct ibv_qp_attr stopped = {.qp_state = IBV_QPS_ERR};
    VB_IB_EACH_QP (qp, connection)
        if (qp->verbs)
            ibv_modify_qp(qp->verbs, &stopped, IBV_QP_STATE);
    vb_timer_cancel(&connection->retry_timer);
    vb_timer_set(&connection->close_timer, FLUSH_TIME);
    if (connection->held || !vb_list_is_empty(&connection->operations))
        vb_ib_connection_report(connection);
}

void vb_ib_connection_report(struct vb_ib_connection *connection)
{
    if (!connection->failure || connection->peer->failure)
        return;
    vb_peer_fail(connection->peer, "%s%s",
                 connection->peer->has_finalized ? "it has finalised MPI, and " : "",
                 connection->failure);
    vb_ib_note_activity();
}

void vb_ib_connection_fail(struct vb_ib_connection *connection)
{
    vb_ib_connection_break(connection);
    vb_ib_connection_report(connection);
}

void vb_ib_qp_break(const struct vb_ib_qp *qp)
{
    struct vb_ib_connection *connection = qp->connection;
    if (qp->index < connection->qp_count) {
        vb_ib_connection_break(connection);
        return;
    }
    vb_warn_once("large messages to %s are not striped over %s: %s Set VERBATIM_IB_RAILS=1 to "
                 "accept this, or list ports that reach each other in VERBATIM_IB_DEVICES.",
                 vb_peer_text(connection->peer).text, qp->rail->port.name, vb_failure());
    connection->striping.count = (int)vb_min(connection->striping.count, qp->index);
}

void vb_ib_connection_follow_failure(struct vb_ib_connection *connection)
{
    const char *cause = connection->peer->failure ? connection->peer->failure : vb_ib.failure;
    if (cause && !connection->failure) {
        vb_failure_set("%s", cause);
        vb_ib_connection_break(connection);
    }
}

void vb_ib_connections_follow_failures(void)
{
    vb_ib_connections.failures_seen = vb_peers.failures;
    VB_EACH_PEER (peer) {
        if (peer->ib)
            vb_ib_connection_follow_failure(peer->ib);
        if (peer->ib && vb_ib.failure)
            vb_ib_connection_report(peer->ib);
    }
}
