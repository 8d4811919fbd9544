#include "tcp/dial.h"
#include "boot/common.h"
#include "tcp/address.h"
#include "tcp/budget.h"
#include "tcp/handshake.h"
#include "tcp/receive.h"
#include "util/clock.h"
#include "util/memory.h"
#include <errno.h>
#include <string.h>

// For the first try of an address, while others are left. The kernel repeats a lost SYN after 1 s.
#define FIRST_PATIENCE (1200 * VB_MILLISECOND)
#define FIRST_PAUSE (200 * VB_MICROSECOND)
#define LONGEST_PAUSE (100 * VB_MILLISECOND)

// How a try ends, beside an errno.
enum { UNANSWERED = -1, WRONG_ANSWER = -2 };

struct vb_tcp_dial {
    struct vb_timer timer;
    struct vb_tcp_connection *connection;
    struct vb_tcp_routes routes;
    int outcomes[VB_TCP_ROUTES_MAX];
    int route, round;
    int silent_rounds; // In which a host took the call, and nobody answered it.
    int64_t patience, pause;
    int64_t spent; // In vain. By the timer's own times, so a suspended job spends none.
};

void vb_tcp_dial_stop(struct vb_tcp_connection *connection)
{
    if (!connection->dial)
        return;
    vb_timer_cancel(&connection->dial->timer);
    free(connection->dial);
    connection->dial = NULL;
    // After a reset the peer never accepts it. After a FIN it would count us as a stranger.
    if (connection->state == VB_TCP_CONNECTING)
        (void)connect(connection->socket.fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                      sizeof(struct sockaddr));
    if (connection->state != VB_TCP_BROKEN && connection->state <= VB_TCP_CALLING)
        vb_tcp_connection_enter(connection, VB_TCP_IDLE);
}

static void fail(struct vb_tcp_connection *connection)
{
    vb_tcp_dial_stop(connection);
    vb_tcp_connection_break(connection);
    vb_tcp_connection_report(connection);
}

static const char *outcome_text(int outcome)
{
    return outcome == ETIMEDOUT                          ? "no answer"
           : outcome == EPIPE || outcome == WRONG_ANSWER ? "another process answers"
                                                         : strerror(outcome);
}

static int count_outcomes(const struct vb_tcp_dial *dial, int outcome)
{
    int count = 0;
    for (int at = 0; at < dial->routes.count; at++)
        count += dial->outcomes[at] == outcome;
    return count;
}

static void give_up(struct vb_tcp_dial *dial)
{
    vb_failure_set("cannot connect to its TCP port %d. Tried", dial->routes.port);
    for (int at = 0; at < dial->routes.count; at++)
        vb_failure_set("%s%s %s (%s)", vb_failure(), at ? "," : "",
                       vb_tcp_ip_text(dial->routes.ips[at]).text, outcome_text(dial->outcomes[at]));
    if (count_outcomes(dial, EMFILE))
        vb_failure_set("%s. Raise the limit \"ulimit -n\".", vb_failure());
    else
        vb_failure_set(
            "%s. %s%s", vb_failure(),
            count_outcomes(dial, ECONNREFUSED)
                ? "It may have ended: look for an earlier message from it. "
                : "",
            dial->routes.is_loopback
                ? "It has no address that this host lacks. If it runs elsewhere, give each host or "
                  "container an address of its own."
                : "Check that the hosts reach each other. VERBATIM_TCP_INTERFACES chooses other "
                  "addresses, and VERBATIM_TCP_PORTS ports that a firewall lets through.");
    fail(dial->connection);
}

// Hangs up, and tries again after a pause. That is uneven, so that the ranks of an all-to-all do
// not all come back together.
static int64_t try_later(struct vb_tcp_dial *dial)
{
    vb_tcp_connection_enter(dial->connection, VB_TCP_IDLE);
    dial->pause = vb_min(vb_max(2 * dial->pause, FIRST_PAUSE), LONGEST_PAUSE);
    vb_timer_set(&dial->timer, dial->pause + vb_now() % dial->pause);
    return dial->pause * 3 / 2;
}

// Where a host has taken the call, the peer may be stopped, which is no failure. Where it has
// refused, the peer has probably ended. Only silence deserves the whole time.
static bool is_hopeless(struct vb_tcp_dial *dial)
{
    int refused = count_outcomes(dial, ECONNREFUSED);
    if (count_outcomes(dial, UNANSWERED)) {
        dial->spent = 0;
        dial->silent_rounds++;
    }
    bool is_silent = !refused && count_outcomes(dial, ETIMEDOUT);
    return refused == dial->routes.count || dial->spent >= vb_tcp.timeout / (is_silent ? 1 : 4);
}

static void end_try(struct vb_tcp_dial *dial, int outcome)
{
    dial->outcomes[dial->route++] = outcome;
    if (dial->route == dial->routes.count && is_hopeless(dial)) {
        give_up(dial);
        return;
    }
    if (dial->route == dial->routes.count) {
        dial->route = 0;
        dial->round++;
    }
    dial->spent += try_later(dial);
}

// Later peers then need not wait for an address that has let us down.
static void note_success(const struct vb_tcp_dial *dial)
{
    const struct vb_tcp_interface *good = vb_tcp_interface_near(dial->routes.ips[dial->route]);
    for (int at = 0; at < dial->route; at++) {
        struct vb_tcp_interface *tried = vb_tcp_interface_near(dial->routes.ips[at]);
        if (tried && tried != good && dial->outcomes[at] != UNANSWERED)
            tried->is_doubtful = true;
    }
}

static void confirm(struct vb_tcp_connection *connection)
{
    struct vb_proof proof = vb_tcp_sign_confirmation(connection->handshake, connection->peer->id);
    if (!vb_tcp_handshake_say(&connection->socket, &proof, sizeof proof)) {
        end_try(connection->dial, errno);
        return;
    }
    note_success(connection->dial);
    vb_tcp_begin_stream(connection);
    vb_tcp_dial_stop(connection);
}

static void take_answer(struct vb_tcp_connection *connection)
{
    int id = connection->peer->id;
    enum vb_tcp_verdict verdict = connection->handshake->heard.answer.verdict;
    if (!vb_tcp_check_answer(connection->handshake, id)) {
        end_try(connection->dial, WRONG_ANSWER);
    } else if (verdict == VB_TCP_WELCOME) {
        confirm(connection);
    } else if (verdict == VB_TCP_LATER) {
        connection->dial->spent = 0;
        try_later(connection->dial);
    } else if (verdict == VB_TCP_PORT_CLOSED) {
        connection->closed_port = vb_directory_known_address(id)->port;
        vb_tcp_dial_stop(connection);
    } else {
        vb_failure_set("it counts this rank as failed. Look for an earlier message from it.");
        fail(connection);
    }
}

static void call(struct vb_tcp_connection *connection)
{
    struct vb_tcp_dial *dial = connection->dial;
    struct vb_tcp_call message = vb_tcp_sign_call(connection->handshake, connection->peer->id,
                                                  dial->routes.ips[dial->route]);
    if (!vb_tcp_handshake_say(&connection->socket, &message, sizeof message)) {
        if (errno != EAGAIN) // Else it is not connected yet.
            end_try(dial, errno);
        return;
    }
    vb_tcp_connection_enter(connection, VB_TCP_CALLING);
    vb_tcp_socket_listen_for(&connection->socket, EPOLLIN);
    // Calls that we give up fill the queue of a stopped peer, so there must be few.
    if (dial->routes.count == 1)
        vb_timer_cancel(&dial->timer);
    else
        vb_timer_set(&dial->timer, FIRST_PATIENCE << vb_min(3 * dial->silent_rounds, 12));
}

static void go_on(struct vb_tcp_socket *socket, VB_UNUSED uint32_t events)
{
    struct vb_tcp_connection *connection = VB_CONTAINER(socket, struct vb_tcp_connection, socket);
    if (connection->state == VB_TCP_CONNECTING) {
        call(connection);
        return;
    }
    int error = vb_tcp_handshake_hear(connection->handshake, socket, sizeof(struct vb_tcp_answer));
    if (error == ETIMEDOUT) // The kernel has waited.
        connection->dial->spent += vb_tcp.timeout;
    if (!error)
        take_answer(connection);
    else if (error != EAGAIN)
        end_try(connection->dial, error);
}

static void begin_try(struct vb_tcp_dial *dial)
{
    struct vb_tcp_connection *connection = dial->connection;
    union vb_tcp_socket_address to =
        vb_tcp_socket_address(dial->routes.ips[dial->route], dial->routes.port);
    int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 && vb_tcp_note_shortage(errno)) {
        try_later(dial);
        return;
    }
    connection->socket.ready = go_on;
    if (fd < 0 || !vb_tcp_socket_open(&connection->socket, fd, EPOLLOUT) ||
        (connect(connection->socket.fd, &to.any, sizeof to) != 0 && errno != EINPROGRESS)) {
        end_try(dial, errno);
        return;
    }
    connection->handshake = VB_NEW(struct vb_tcp_handshake);
    vb_tcp_connection_enter(connection, VB_TCP_CONNECTING);
    int64_t fair_share =
        vb_max(vb_tcp.timeout - dial->spent, 0) / (dial->routes.count - dial->route);
    dial->patience =
        vb_min(FIRST_PATIENCE << vb_min(dial->round, 2), vb_max(fair_share, LONGEST_PAUSE));
    vb_timer_set(&dial->timer, dial->patience);
}

void vb_tcp_dial_waiting(void)
{
    while (!vb_list_is_empty(&vb_tcp.waiting) && vb_tcp_may_call())
        begin_try(VB_CONTAINER(vb_tcp.waiting.next, struct vb_tcp_connection, link)->dial);
    vb_tcp_make_room();
}

static void queue_up(struct vb_tcp_connection *connection)
{
    vb_list_remove(&connection->link);
    vb_list_append(&vb_tcp.waiting, &connection->link);
    vb_tcp_dial_waiting();
    vb_watch_note_work();
}

// On a busy host the socket may have been ready for long.
static void time_is_up(struct vb_timer *timer)
{
    struct vb_tcp_dial *dial = VB_CONTAINER(timer, struct vb_tcp_dial, timer);
    struct vb_tcp_connection *connection = dial->connection;
    enum vb_tcp_state state = connection->state;
    if (state == VB_TCP_IDLE) {
        queue_up(connection);
        return;
    }
    go_on(&connection->socket, 0);
    if (connection->state != state)
        return;
    dial->spent += state == VB_TCP_CONNECTING ? dial->patience : 0;
    end_try(dial, state == VB_TCP_CONNECTING ? ETIMEDOUT : UNANSWERED);
}

void vb_tcp_dial(struct vb_peer *peer)
{
    if (peer->tcp && peer->tcp->failure)
        vb_tcp_connection_report(peer->tcp);
    if (peer->failure || (peer->tcp && (peer->tcp->state != VB_TCP_IDLE || peer->tcp->dial)))
        return;
    const struct vb_peer_address *address = vb_peer_address(peer);
    if (!address || peer->failure)
        return;
    struct vb_tcp_connection *connection = vb_tcp_connection_of(peer);
    struct vb_tcp_routes routes = vb_tcp_routes(address);
    if (!routes.port) {
        vb_failure_set("it has not opened TCP. Give both jobs the same VERBATIM_TRANSPORT.");
        fail(connection);
    } else if (!address->port || address->port != connection->closed_port) {
        connection->dial = VB_NEW(struct vb_tcp_dial);
        *connection->dial =
            (struct vb_tcp_dial){{.expired = time_is_up}, connection, .routes = routes};
        queue_up(connection);
    } else if (!vb_list_is_empty(&peer->backlog)) {
        vb_failure_set("it has closed its port.");
        fail(connection);
    }
}

enum vb_port_answer vb_tcp_connect_at_port(struct vb_peer *peer,
                                           const struct vb_peer_address *address)
{
    const struct vb_tcp_connection *connection = peer->tcp;
    if (connection && connection->state == VB_TCP_OPEN)
        return VB_PORT_REACHED;
    // A call that is under way may be at another MPI port, and keeps its address until it ends.
    const struct vb_peer_address *known = vb_directory_known_address(peer->id);
    if (known && known->port && !(connection && connection->dial)) {
        if (connection && connection->closed_port == address->port)
            return VB_PORT_CLOSED;
        vb_directory_set_address(peer->id, address);
    }
    vb_tcp_dial(peer);
    return VB_PORT_PENDING;
}
