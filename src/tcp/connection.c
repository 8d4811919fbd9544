#include "tcp/connection.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/setting.h"
#include <netinet/in.h>
#include <netinet/tcp.h>

// Firewalls forget a connection after some idle minutes. The kernel gives up on these after a
// quarter of an hour, as it does on data.
#define KEEP_ALIVE_SECONDS 60
#define KEEP_ALIVES 15

struct vb_tcp vb_tcp = {.timeout = 30 * VB_SECOND,
                        .by_use = VB_LIST_INIT(vb_tcp.by_use),
                        .waiting = VB_LIST_INIT(vb_tcp.waiting),
                        .closed = VB_LIST_INIT(vb_tcp.closed)};

VB_DECLARE_SETTING(timeout, "TCP_TIMEOUT", VB_DURATION, &vb_tcp.timeout, .min = VB_SECOND,
                   .max = 900 * VB_SECOND,
                   .help = "How long a peer's host may leave TCP unanswered before the peer counts "
                           "as failed. The host of a stopped rank still answers.");

static uint64_t connections;
VB_COUNTER(connections, "tcp_connections", VB_EVENTS,
           "Connections made over TCP, by either end, also again after an eviction.");

struct vb_tcp_connection *vb_tcp_connection_of(struct vb_peer *peer)
{
    if (!peer->tcp) {
        peer->tcp = VB_NEW(struct vb_tcp_connection);
        *peer->tcp = (struct vb_tcp_connection){.socket.fd = -1, .peer = peer};
        vb_list_init(&peer->tcp->link);
    }
    return peer->tcp;
}

// An open connection cannot leave its time limit to the kernel, which would also end one whose peer
// is merely stopped with its buffers full. A handshake fills none.
static void set_options(const struct vb_tcp_socket *socket, bool is_open)
{
    int seconds = is_open ? KEEP_ALIVE_SECONDS : (int)vb_max(vb_tcp.timeout / 4 / VB_SECOND, 1);
    vb_tcp_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, true);
    vb_tcp_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    vb_tcp_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    vb_tcp_socket_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVES);
    vb_tcp_socket_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
                         is_open ? 0 : (int)(vb_tcp.timeout / VB_MILLISECOND));
    vb_tcp_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, true);
}

void vb_tcp_connection_block(struct vb_tcp_connection *connection, bool is_blocked)
{
    if (connection->is_blocked == is_blocked)
        return;
    connection->is_blocked = is_blocked;
    vb_tcp.blocked += is_blocked ? 1 : -1;
    vb_tcp_socket_listen_for(&connection->socket, EPOLLIN | (is_blocked ? EPOLLOUT : 0));
    if (is_blocked)
        vb_watch_note_work();
}

static void drop_socket(struct vb_tcp_connection *connection)
{
    vb_tcp_connection_block(connection, false);
    vb_tcp_socket_close(&connection->socket);
    vb_tcp_buffer_clear(&connection->in);
    vb_tcp_buffer_clear(&connection->out);
    connection->has_unsent_packets = connection->handler_reads = connection->has_heard_close =
        false;
    connection->write_error = 0;
}

static void begin_stream(struct vb_tcp_connection *connection)
{
    set_options(&connection->socket, true);
    vb_list_append(&vb_tcp.by_use, &connection->link);
    connection->is_used = connection->is_told_finalized = connection->peer->has_finalized = false;
    connection->opened_at = connection->looked_at = vb_now();
    connection->silence = connection->trailing_notices = 0;
    connections++;
}

void vb_tcp_connection_enter(struct vb_tcp_connection *connection, enum vb_tcp_state state)
{
    enum vb_tcp_state before = connection->state;
    connection->state = state;
    vb_tcp.sockets += (state > VB_TCP_BROKEN) - (before > VB_TCP_BROKEN);
    vb_tcp.closing += (state == VB_TCP_CLOSING) - (before == VB_TCP_CLOSING);
    vb_list_detach(&connection->link);
    if (vb_tcp.latest == connection)
        vb_tcp.latest = NULL;
    if (state == VB_TCP_CALLING || state == VB_TCP_ANSWERED) {
        set_options(&connection->socket, false);
    } else if (state != VB_TCP_CONNECTING) {
        free(connection->handshake);
        connection->handshake = NULL;
    }
    if (state == VB_TCP_OPEN)
        begin_stream(connection);
    else if (state <= VB_TCP_BROKEN)
        drop_socket(connection);
    if (state == VB_TCP_IDLE && before >= VB_TCP_ANSWERED)
        vb_list_append(&vb_tcp.closed, &connection->link);
}

void vb_tcp_connection_break(struct vb_tcp_connection *connection)
{
    if (connection->failure)
        return;
    connection->failure = vb_format("%s", vb_failure());
    if (connection->has_unsent_packets)
        vb_tcp_connection_report(connection);
    vb_tcp_connection_enter(connection, VB_TCP_BROKEN);
}

void vb_tcp_connection_report(const struct vb_tcp_connection *connection)
{
    vb_peer_fail(connection->peer, "%s%s",
                 connection->peer->has_finalized ? "it has finalised MPI, and " : "",
                 connection->failure);
}

// A peer with no connection is not probed for a wildcard receive. That is as well: it will not tell
// us when it finalises.
void vb_tcp_connections_free_closed(void)
{
    VB_LIST_EACH (link, &vb_tcp.closed) {
        struct vb_tcp_connection *connection = VB_CONTAINER(link, struct vb_tcp_connection, link);
        vb_list_detach(link);
        if (!connection->dial && !connection->burst_length) {
            connection->peer->tcp = NULL;
            free(connection);
        }
    }
}
