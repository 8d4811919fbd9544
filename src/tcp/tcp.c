// Packets over TCP. From the bottom up:
//
//   interfaces, address          where peers are reached
//   socket, buffer, connection   what is kept for each
//   send, receive, watchdog, link   an open connection
//   budget, handshake, dial, listener   making and evicting them
#include "tcp/address.h"
#include "tcp/budget.h"
#include "tcp/dial.h"
#include "tcp/link.h"
#include "tcp/listener.h"
#include "tcp/receive.h"
#include "tcp/send.h"
#include "tcp/watchdog.h"
#include "transport/counters.h"
#include "util/clock.h"
#include "util/setting.h"

// Reading the connection that was used last, without asking epoll first, saves its next packet a
// system call. The others are looked at in every so many polls: the longer it has had all the
// traffic, the more.
#define FEWEST_POLLS_PER_SURVEY 2
#define MOST_POLLS_PER_SURVEY 16
#define STREAK_TO_EXEMPT 32 // Which is worth two system calls.

// How long to wait at the end for a notice, which only spares the peer a doubt.
#define NOTICE_TIME (500 * VB_MILLISECOND)

// A rank that waits for more peers than its budget holds calls each in one of so many seconds.
#define SECONDS_PER_PROBE 16

static int64_t eager_limit = 128 * VB_KIB;
VB_SETTING(eager_limit, "P2P_TCP_EAGER_LIMIT", VB_SIZE, .min = 64, .max = VB_EAGER_MAX,
           .help = "The largest message that crosses TCP without waiting for its receive. One of "
                   "up to twice that, and 256K, leaves at once too, but its send waits.");

static int64_t finalized_at;

static bool open_tcp(VB_UNUSED vb_packet_handler *handler)
{
    return vb_tcp_admit();
}

static size_t packet_max(VB_UNUSED struct vb_peer *peer)
{
    return VB_TCP_PACKET_MAX;
}

static void *reserve(struct vb_peer *peer, size_t size)
{
    if (vb_likely(peer->tcp && peer->tcp->state == VB_TCP_OPEN))
        return vb_tcp_reserve(peer->tcp, size);
    vb_tcp_dial(peer);
    return NULL;
}

static bool is_time_to_survey(void)
{
    static int64_t polls;
    if (!vb_tcp_was_woken() && vb_tcp.latest && !vb_tcp.blocked &&
        ++polls < vb_min(FEWEST_POLLS_PER_SURVEY + vb_tcp.streak, MOST_POLLS_PER_SURVEY))
        return false;
    polls = 0;
    return true;
}

static bool poll_tcp(void)
{
    if (atomic_load_explicit(&vb_burst_is_open, memory_order_relaxed))
        vb_tcp_end_burst();
    bool is_favoured = vb_tcp.latest && vb_tcp.streak >= STREAK_TO_EXEMPT && !vb_tcp.blocked;
    vb_tcp_sockets_exempt(is_favoured ? &vb_tcp.latest->socket : NULL);
    bool has_stalled = vb_tcp.has_stalled, surveys = has_stalled || is_time_to_survey();
    vb_tcp.has_stalled = false;
    vb_tcp.polls++;
    bool happened = (surveys && vb_tcp_sockets_serve()) || has_stalled;
    if (vb_tcp.latest && (has_stalled || !surveys))
        happened |= vb_tcp_receive(vb_tcp.latest);
    if (!happened && vb_list_is_empty(&vb_tcp.waiting))
        return false;
    if (happened)
        vb_tcp_sockets_disarm();
    vb_tcp_dial_waiting();
    vb_tcp_connections_free_closed();
    return happened;
}

// A socket cannot tell urgent packets from others.
static void arm(VB_UNUSED enum vb_wake wake)
{
    vb_tcp.streak = 0;
    vb_tcp_sockets_arm();
}

static bool is_busy(void)
{
    return vb_tcp_holds_packets() || vb_tcp.blocked || !vb_list_is_empty(&vb_tcp.waiting);
}

static void probe(struct vb_peer *peer)
{
    if (peer->tcp && vb_tcp_has_stream(peer->tcp))
        vb_tcp_watch_over(peer->tcp);
    if (peer->tcp || vb_tcp_may_call() ||
        (peer->id + vb_now() / VB_SECOND) % SECONDS_PER_PROBE == 0)
        vb_tcp_dial(peer);
}

static void end_connection(struct vb_tcp_connection *connection)
{
    vb_tcp_dial_stop(connection);
    vb_tcp_connection_enter(connection, VB_TCP_BROKEN);
}

static void disconnect(struct vb_peer *peer)
{
    if (!peer->tcp)
        return;
    vb_tcp_drain(peer->tcp);
    end_connection(peer->tcp);
}

static void enter_phase(enum vb_phase phase)
{
    if (phase == VB_PHASE_FINALIZED)
        finalized_at = vb_now();
    VB_EACH_PEER (peer)
        if (peer->tcp)
            vb_tcp_tell_phase(peer->tcp);
}

// If a process ends with bytes unread, its kernel resets the connection, and drops whatever the
// peer has not acknowledged.
static bool is_connection_drained(struct vb_tcp_connection *connection)
{
    if (!vb_tcp_has_stream(connection))
        return true;
    size_t left = vb_transports.phase >= VB_PHASE_FINALIZED ? vb_tcp_unacknowledged(connection)
                                                            : vb_tcp_buffer_size(&connection->out);
    if (left == 0)
        return true;
    if (left <= connection->trailing_notices * sizeof(struct vb_tcp_frame))
        return connection->peer->has_finalized || vb_now() - finalized_at >= NOTICE_TIME;
    vb_tcp_watch_over(connection);
    if (connection->failure)
        vb_tcp_connection_report(connection);
    return false;
}

static bool is_drained(void)
{
    bool are_all = true;
    VB_EACH_PEER (peer)
        are_all &= !peer->tcp || is_connection_drained(peer->tcp);
    return are_all;
}

static void close_tcp(void)
{
    vb_tcp_stop_listening();
    VB_EACH_PEER (peer)
        if (peer->tcp)
            end_connection(peer->tcp);
}

struct vb_transport vb_tcp_transport = {
    .name = "tcp",
    .polls_kernel = true,
    .eager_setting = &eager_limit,
    // The kernel passes this down its stack in one piece, at any MTU.
    .bulk_packet = 60 * VB_KIB,
    .open = open_tcp,
    .packet_max = packet_max,
    .reserve = reserve,
    .commit = vb_tcp_commit,
    .poll = poll_tcp,
    .listen = vb_tcp_admit,
    .arm = arm,
    .is_busy = is_busy,
    .probe = probe,
    .disconnect = disconnect,
    .enter_phase = enter_phase,
    .is_drained = is_drained,
    .close = close_tcp,
    .gather = vb_tcp_gather,
    .defer = vb_tcp_defer,
    .end_burst = vb_tcp_end_burst,
    .payload_room = vb_tcp_payload_room,
    .commit_payload = vb_tcp_commit_payload,
    .read_payload = vb_tcp_read_payload,
    .still_sends_to = vb_tcp_still_sends_to,
    .describe_link = vb_tcp_describe_link,
    .shorten_address = vb_tcp_shorten_address,
    .connect_at_port = vb_tcp_connect_at_port};
VB_TRANSPORT_COUNTERS(tcp, "over TCP");
