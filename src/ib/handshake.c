// A connection's beginning and end, and the steps that both handshakes share.
#include "ib/connect.h"
#include "ib/emulation.h"
#include "ib/pin.h"
#include "util/memory.h"
#include <rdma/rdma_cma.h>

const char vb_ib_no_route[] = "no route to that address";
const char vb_ib_mpi_port_closed[] = "the port is closed";

void vb_ib_handshake_drop(struct vb_ib_connection *connection)
{
    if (connection->cm_id)
        rdma_destroy_id(connection->cm_id);
    connection->cm_id = NULL;
    vb_ib_qp_close(&connection->first);
    if (connection->datagrams && !connection->datagrams->route.handle)
        connection->datagrams->queue_pair = NULL;
}

void vb_ib_handshake_take_datagrams(struct vb_ib_connection *connection)
{
    if (connection->datagrams || connection->is_established || connection->failure)
        return;
    vb_ib_handshake_drop(connection);
    vb_ib_budget_give_back(&connection->first.place);
    vb_ib_datagram_end_make(connection);
}

static void close_connection(struct vb_ib_connection *connection)
{
    vb_timer_cancel(&connection->retry_timer);
    vb_timer_cancel(&connection->close_timer);
    vb_liveness_end(&connection->check);
    vb_ib_handshake_drop(connection);
    VB_IB_EACH_QP (qp, connection) {
        vb_ib_qp_close(qp);
        vb_ib_budget_give_back(&qp->place);
    }
    if (connection->datagrams) {
        vb_ib_emulation_close(connection->datagrams);
        vb_ib_datagram_end_close(connection->datagrams);
    }
    VB_LIST_EACH (link, &connection->operations)
        vb_ib_work_dequeue(link, true);
    if (connection->held)
        vb_ib_bounce_give(connection->held);
    connection->held = NULL;
}

// Destroying a queue pair may discard its completions. Among them may be messages, and the notice
// that the peer has left in good order.
static void close_broken(struct vb_timer *timer)
{
    struct vb_ib_connection *connection = VB_CONTAINER(timer, struct vb_ib_connection, close_timer);
    vb_ib_receives_drain();
    close_connection(connection);
    if (connection->has_lost_work && !connection->peer->has_finalized)
        vb_ib_connection_report(connection);
    vb_ib_note_activity();
}

struct vb_ib_connection *vb_ib_connection_of(struct vb_peer *peer)
{
    if (peer->ib)
        return peer->ib;
    struct vb_ib_connection *connection = peer->ib = VB_NEW(struct vb_ib_connection);
    connection->peer = peer;
    connection->qp_count = 1;
    connection->close_timer.expired = close_broken;
    vb_ib_qp_init(connection, 0);
    connection->first.rail = vb_ib_first_rail; // Until connecting chooses.
    vb_list_init(&connection->operations);
    vb_list_init(&connection->waiting_link);
    if (!(connection->first.place = vb_ib_budget_admit(peer)))
        vb_ib_datagram_end_make(connection);
    vb_ib_connection_follow_failure(connection);
    return connection;
}

void vb_ib_connection_free(struct vb_peer *peer)
{
    close_connection(peer->ib);
    vb_ib_pin_free(peer->ib->receive_buffers);
    if (peer->ib->datagrams)
        vb_ib_datagram_end_free(peer->ib->datagrams);
    free(peer->ib->further);
    free(peer->ib->failure);
    free(peer->ib);
    peer->ib = NULL;
}

void vb_ib_connections_close(void)
{
    vb_timer_cancel(&vb_ib_connections.watchdog);
    VB_EACH_PEER (peer)
        if (peer->ib)
            vb_ib_connection_free(peer);
    vb_list_init(&vb_ib_connections.waiting);
}

// The ends choose differently if one knows the other only from an MPI port's name, or has rerouted.
bool vb_ib_handshake_keeps_own_attempt(struct vb_ib_connection *connection, struct vb_ib_rail *rail)
{
    struct vb_ib_qp *qp = &connection->first;
    bool is_calling = connection->cm_id ? connection->cm_is_caller
                                        : vb_ib_end_is_open(connection) && connection->retry_pause;
    if (connection->is_established || (vb_ib_end_is_connected(connection) && !connection->cm_id) ||
        (is_calling && vb_ib_is_lower_end(connection)))
        return true;
    vb_ib_handshake_drop(connection);
    qp->rail = rail;
    return false;
}

void vb_ib_handshake_refuse(struct vb_ib_connection *connection)
{
    vb_ib_connection_break(connection);
    // The peer will report the failure, but cannot know its cause.
    vb_warn_once("refused a connection: %s", connection->failure);
    vb_ib_connection_report(connection);
}

void vb_ib_handshake_note_refusal(struct vb_ib_connection *connection, enum vb_ib_status status)
{
    if (status == VB_IB_ONLY_DATAGRAMS) {
        vb_ib_handshake_take_datagrams(connection);
    } else if (status != VB_IB_MPI_PORT_CLOSED) {
        vb_failure_set("it could not set up its end of the connection to %s. See its own message.",
                       connection->first.rail->port.name);
        vb_ib_connection_fail(connection);
    } else if (!connection->is_established && !connection->failure) {
        // Nothing has failed: the process may be called again, at another MPI port.
        vb_timer_cancel(&connection->retry_timer);
        connection->retry_pause = connection->first.silence = connection->calls = 0;
        connection->last_error = vb_ib_mpi_port_closed;
        vb_ib_note_activity();
    }
}
