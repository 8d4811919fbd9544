#include "ib/connection.h"
#include "boot/boot.h"
#include "ib/connect.h"
#include "ib/ib.h"
#include "ib/packet.h"
#include "ib/pin.h"
#include "util/clock.h"
#include "util/counter.h"
#include "util/event.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>

// From stopping a queue pair to destroying it, so that the receives it took can come back. Not
// every device sends the event that would tell when they have.
#define FLUSH_TIME (20 * VB_MILLISECOND)

int64_t vb_ib_timeout = 60 * VB_SECOND;
VB_SETTING(vb_ib_timeout, "IB_TIMEOUT", VB_DURATION, .min = VB_SECOND, .max = 86400 * VB_SECOND,
           .help = "The time within which a peer that cannot be reached is reported as failed.");

static uint64_t connections, probes;
VB_COUNTER(connections, "ib_connections", VB_EVENTS, "Peers connected to over verbs.");
VB_COUNTER(probes, "ib_probes", VB_EVENTS, "Checks that a long-awaited peer can be reached.");
VB_EVENT(connected, "ib_connected", "A connection to a peer became ready.", "peer");

struct vb_ib_connections vb_ib_connections = {.all = VB_LIST_INIT(vb_ib_connections.all),
                                              .waiting = VB_LIST_INIT(vb_ib_connections.waiting)};

bool vb_ib_is_lower_end(const struct vb_ib_link *connection)
{
    struct vb_name peer = vb_directory_name(connection->peer->id);
    return vb_boot.job != peer.job ? vb_boot.job < peer.job : vb_boot.rank < peer.rank;
}

struct vb_ib_link *vb_ib_connection_of(struct vb_peer *peer)
{
    if (peer->ib)
        return peer->ib;
    struct vb_ib_link *connection = peer->ib = VB_NEW(struct vb_ib_link);
    connection->peer = peer;
    connection->qp_count = 1;
    for (int index = 0; index < VB_IB_QPS_MAX; index++) {
        connection->qps[index] = (struct vb_ib_qp){.connection = connection, .index = index};
        vb_list_init(&connection->qps[index].works);
    }
    connection->qps[0].rail = vb_ib_first_rail; // Until connecting chooses.
    vb_list_init(&connection->operations);
    vb_list_init(&connection->waiting_link);
    vb_list_append(&vb_ib_connections.all, &connection->all_link);
    if (peer->failure || vb_ib.failure) {
        vb_failure_set("%s", peer->failure ? peer->failure : vb_ib.failure);
        vb_ib_connection_break(connection);
    }
    return connection;
}

struct vb_ib_link *vb_ib_connection_want(struct vb_peer *peer)
{
    struct vb_ib_link *connection = vb_ib_connection_of(peer);
    if (connection->failure)
        vb_ib_connection_report(connection);
    else if (!connection->is_ready && !connection->retry_pause)
        vb_ib_connect(connection);
    return connection;
}

void vb_ib_connection_become_ready(struct vb_ib_link *connection)
{
    if (connection->is_ready || connection->failure)
        return;
    vb_timer_cancel(&connection->timer);
    connection->is_ready = true;
    connection->qps[0].silence = 0;
    connection->credits = connection->qps[0].remote.credits;
    connection->probe_time = vb_now();
    connections++;
    vb_event_raise(connected, connection->peer->id);
    vb_ib_note_activity();
}

void vb_ib_connection_wait(struct vb_ib_link *connection)
{
    if (vb_list_is_empty(&connection->waiting_link) && !connection->failure)
        vb_list_append(&vb_ib_connections.waiting, &connection->waiting_link);
    vb_watch_note_work();
}

void vb_ib_connections_post(void)
{
    // A failure takes any number of connections off the list.
    struct vb_list round;
    vb_list_move(&round, &vb_ib_connections.waiting);
    while (!vb_list_is_empty(&round)) {
        struct vb_ib_link *connection = VB_CONTAINER(round.next, struct vb_ib_link, waiting_link);
        vb_list_detach(&connection->waiting_link);
        if (!connection->is_ready || !vb_ib_packets_post(connection) ||
            !vb_ib_stripe_post(connection) || !vb_ib_operations_post(connection) ||
            !vb_ib_finalize_post(connection))
            vb_ib_connection_wait(connection);
    }
}

void vb_ib_probe(struct vb_peer *peer)
{
    struct vb_ib_link *connection = vb_ib_connection_want(peer);
    struct vb_ib_qp *qp = &connection->qps[0];
    // With no room there are requests under way, which will fail if the peer is gone.
    if (!connection->is_ready || connection->is_probing || !vb_ib_qp_has_room(qp) ||
        vb_now() - connection->probe_time < vb_ib_timeout / 8)
        return;
    connection->is_probing = true;
    connection->probe_time = vb_now();
    probes++;
    vb_ib_qp_post_empty(qp, VB_IB_FOR_PROBE);
}

const char *vb_ib_silence_advice(const struct vb_ib_rail *rail)
{
    if (vb_ib_port_is_down(&rail->port))
        return "This port's link is down. Check its cable, its switch port and \"rdma link\".";
    static char text[320];
    int length = snprintf(text, sizeof text, "%s",
                          "The peer has probably died, or its host or a link on the way is down. "
                          "Check that host, then run \"verbatim-info --check\" under mpirun. On a "
                          "congested network, raise VERBATIM_IB_TIMEOUT.");
    if (rail->last_port_event)
        snprintf(text + length, sizeof text - length, " Earlier this port reported \"%s\".",
                 rail->last_port_event);
    return text;
}

static void close_connection(struct vb_ib_link *connection)
{
    vb_timer_cancel(&connection->timer);
    vb_ib_liveness_end(&connection->check);
    vb_ib_cm_drop(connection);
    for (int index = 0; index < VB_IB_QPS_MAX; index++)
        vb_ib_qp_close(&connection->qps[index]);
    vb_ib_operations_fail(connection);
    vb_ib_packets_drop(connection);
}

// Destroying a queue pair may discard its completions. Among them may be messages, and the notice
// that the peer has left in good order.
static void close_broken(struct vb_timer *timer)
{
    struct vb_ib_link *connection = VB_CONTAINER(timer, struct vb_ib_link, timer);
    vb_ib_receives_drain();
    close_connection(connection);
    if (connection->has_lost_work && !connection->peer->has_finalized)
        vb_ib_connection_report(connection);
    vb_ib_note_activity();
}

void vb_ib_connection_break(struct vb_ib_link *connection)
{
    if (connection->failure)
        return;
    connection->failure = vb_format("%s", vb_failure());
    connection->is_ready = false;
    connection->credits = 0;
    vb_list_detach(&connection->waiting_link);
    struct ibv_qp_attr stopped = {.qp_state = IBV_QPS_ERR};
    for (int index = 0; index < VB_IB_QPS_MAX; index++)
        if (connection->qps[index].verbs)
            ibv_modify_qp(connection->qps[index].verbs, &stopped, IBV_QP_STATE);
    connection->timer.expired = close_broken;
    vb_timer_set(&connection->timer, FLUSH_TIME);
    if (connection->held || !vb_list_is_empty(&connection->operations))
        vb_ib_connection_report(connection);
}

void vb_ib_connection_report(struct vb_ib_link *connection)
{
    if (!connection->failure || connection->peer->failure)
        return;
    vb_peer_fail(connection->peer, "%s%s",
                 connection->peer->has_finalized ? "it has finalised MPI, and " : "",
                 connection->failure);
    vb_ib_note_activity();
}

void vb_ib_connection_fail(struct vb_ib_link *connection)
{
    vb_ib_connection_break(connection);
    vb_ib_connection_report(connection);
}

void vb_ib_connections_fail(void)
{
    if (vb_ib.failure)
        return;
    vb_ib.failure = vb_format("%s", vb_failure());
    VB_LIST_EACH (all_link, &vb_ib_connections.all) {
        vb_failure_set("%s", vb_ib.failure);
        vb_ib_connection_fail(vb_ib_connection_at(all_link));
    }
}

static void follow_failure(struct vb_ib_link *connection)
{
    if (connection->peer->failure && !connection->failure) {
        vb_failure_set("%s", connection->peer->failure);
        vb_ib_connection_break(connection);
    }
}

void vb_ib_disconnect(struct vb_peer *peer)
{
    if (!peer->ib)
        return;
    follow_failure(peer->ib);
    vb_ib_receives_drain();
    peer->ib->is_muted = true;
}

void vb_ib_connections_follow_failures(void)
{
    vb_ib_connections.failures_seen = vb_peers.failures;
    VB_LIST_EACH (all_link, &vb_ib_connections.all)
        follow_failure(vb_ib_connection_at(all_link));
}

void vb_ib_connections_close(void)
{
    vb_timer_cancel(&vb_ib_watchdog);
    VB_LIST_EACH (all_link, &vb_ib_connections.all) {
        struct vb_ib_link *connection = vb_ib_connection_at(all_link);
        close_connection(connection);
        vb_ib_pin_free(connection->receive_buffers);
        connection->peer->ib = NULL;
        free(connection->failure);
        free(connection);
    }
    vb_list_init(&vb_ib_connections.all);
    vb_list_init(&vb_ib_connections.waiting);
}
