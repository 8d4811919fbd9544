#include "tcp/listener.h"
#include "boot/boot.h"
#include "tcp/address.h"
#include "tcp/budget.h"
#include "tcp/dial.h"
#include "tcp/handshake.h"
#include "tcp/receive.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/tcp_port.h"
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

// The kernel keeps a silent caller from us for this long, and we then wait as long for the rest of
// a call. A peer's has thus mostly arrived when we accept, so the unproven are mostly strangers.
#define CALL_SECONDS 5
#define UNPROVEN_MAX 32
#define ACCEPTS_PER_POLL 16
#define ACCEPT_PAUSE (10 * VB_MILLISECOND)

struct caller {
    struct vb_tcp_socket socket;
    struct vb_list link;
    struct vb_timer timer;
    struct in6_addr called;
    struct vb_tcp_handshake handshake;
};

static uint64_t dropped;
VB_COUNTER(dropped, "tcp_dropped_callers", VB_EVENTS,
           "Callers at this rank's TCP port that did not prove themselves.");

static struct vb_tcp_socket listener = {.fd = -1};
static struct vb_list unproven = VB_LIST_INIT(unproven); // The oldest first.
static int unproven_count;
static bool admits, was_woken;

static void dismiss(struct caller *caller)
{
    vb_tcp_socket_close(&caller->socket);
    vb_timer_cancel(&caller->timer);
    vb_list_remove(&caller->link);
    unproven_count--;
    free(caller);
}

static void drop(struct caller *caller)
{
    dropped++;
    dismiss(caller);
}

static void drop_when_late(struct vb_timer *timer)
{
    drop(VB_CONTAINER(timer, struct caller, timer));
}

static void hear_confirmation(struct vb_tcp_socket *socket, VB_UNUSED uint32_t events)
{
    struct vb_tcp_connection *connection = VB_CONTAINER(socket, struct vb_tcp_connection, socket);
    int error = vb_tcp_handshake_hear(connection->handshake, socket, sizeof(struct vb_proof));
    if (!error && vb_tcp_check_confirmation(connection->handshake)) {
        vb_tcp_begin_stream(connection);
    } else if (error == ETIMEDOUT) { // It may have confirmed, and sent packets.
        vb_failure_set(
            "it fell silent while connecting by TCP. Check the network between the hosts.");
        vb_tcp_connection_break(connection);
    } else if (error != EAGAIN) {
        vb_tcp_connection_enter(connection, VB_TCP_IDLE);
    }
}

static bool is_lower_end(struct vb_name peer)
{
    return vb_boot.job != peer.job ? vb_boot.job < peer.job : vb_boot.rank < peer.rank;
}

// Of two calls that cross, the lower end's stands. One that has not got through counts for nothing:
// a firewall may let only the other pass.
static enum vb_tcp_verdict judge(struct vb_peer *peer, const struct vb_tcp_call *call)
{
    const struct vb_tcp_connection *connection = peer->tcp;
    if (peer->failure || (connection && connection->failure))
        return VB_TCP_GIVEN_UP;
    if (!vb_peer_note_call(peer, &vb_tcp_transport))
        return VB_TCP_LATER;
    enum vb_tcp_state state = connection ? connection->state : VB_TCP_IDLE;
    bool is_welcome = state == VB_TCP_IDLE      ? vb_tcp_may_answer()
                      : state == VB_TCP_CALLING ? !is_lower_end(call->from)
                      : state == VB_TCP_ANSWERED
                          ? call->serial > connection->handshake->transcript.serial
                          : state == VB_TCP_CONNECTING;
    return is_welcome ? VB_TCP_WELCOME : VB_TCP_LATER;
}

static void adopt(struct vb_peer *peer, struct caller *caller)
{
    struct vb_tcp_connection *connection = vb_tcp_connection_of(peer);
    vb_tcp_dial_stop(connection);
    vb_tcp_connection_enter(connection, VB_TCP_IDLE);
    connection->handshake = vb_duplicate(&caller->handshake, sizeof caller->handshake);
    connection->socket.ready = hear_confirmation;
    vb_tcp_socket_move(&connection->socket, &caller->socket);
    vb_tcp_connection_enter(connection, VB_TCP_ANSWERED);
}

static void answer(struct caller *caller, const struct vb_caller *proven)
{
    struct vb_peer *peer = proven->admission == VB_ADMITTED ? vb_peer_get(proven->id) : NULL;
    enum vb_tcp_verdict verdict =
        peer ? judge(peer, &caller->handshake.heard.call) : VB_TCP_PORT_CLOSED;
    struct vb_tcp_answer message = vb_tcp_sign_answer(&caller->handshake, proven, verdict);
    if (vb_tcp_handshake_say(&caller->socket, &message, sizeof message) &&
        verdict == VB_TCP_WELCOME && vb_transport_open(&vb_tcp_transport))
        adopt(peer, caller);
    dismiss(caller);
}

static void hear_call(struct vb_tcp_socket *socket, VB_UNUSED uint32_t events)
{
    struct caller *caller = VB_CONTAINER(socket, struct caller, socket);
    int error = vb_tcp_handshake_hear(&caller->handshake, socket, VB_TCP_CALL_SIZE);
    struct vb_caller proven = {.admission = VB_UNTRUSTED};
    if (!error && admits)
        proven = vb_tcp_check_call(&caller->handshake, caller->called);
    if (proven.admission != VB_UNTRUSTED)
        answer(caller, &proven);
    else if (error != EAGAIN)
        drop(caller);
    else if (!vb_timer_is_set(&caller->timer))
        vb_timer_set(&caller->timer, CALL_SECONDS * VB_SECOND);
}

static void take_caller(int fd)
{
    union vb_tcp_socket_address own = {0};
    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    struct caller *caller = VB_NEW(struct caller);
    *caller = (struct caller){
        .socket.ready = hear_call, .timer.expired = drop_when_late, .called = vb_tcp_ip_of(&own)};
    vb_list_append(&unproven, &caller->link);
    unproven_count++;
    const struct vb_tcp_interface *interface = vb_tcp_interface_with(caller->called);
    if (vb_tcp_socket_open(&caller->socket, fd, EPOLLIN) && interface &&
        (interface->is_chosen || interface->is_loopback))
        hear_call(&caller->socket, 0);
    else
        drop(caller);
    if (unproven_count > vb_min(UNPROVEN_MAX, vb_tcp_sockets_allowed() / 8))
        drop(VB_CONTAINER(unproven.next, struct caller, link));
}

static void listen_again(VB_UNUSED struct vb_timer *timer)
{
    vb_tcp_socket_listen_for(&listener, EPOLLIN);
}

static struct vb_timer accept_pause = {.expired = listen_again};

// The listener would stay readable.
static void pause_for_descriptors(int error)
{
    if (!vb_list_is_empty(&unproven)) {
        drop(VB_CONTAINER(unproven.next, struct caller, link));
        return;
    }
    if (!vb_tcp_note_shortage(error))
        vb_warn_once("cannot accept a TCP connection: %s. Peers wait until the program closes some "
                     "files. Raise the limit \"ulimit -n\".",
                     strerror(error));
    vb_tcp_socket_listen_for(&listener, 0);
    vb_timer_set(&accept_pause, ACCEPT_PAUSE);
}

static void accept_callers(VB_UNUSED struct vb_tcp_socket *socket, VB_UNUSED uint32_t events)
{
    for (int count = 0; count < ACCEPTS_PER_POLL; count++) {
        int fd = accept4(listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            // It fails so even with no caller.
            if (count == 0 && (errno == EMFILE || errno == ENFILE))
                pause_for_descriptors(errno);
            return;
        }
        take_caller(fd);
    }
}

// Until the transport is open, nobody polls it.
static void woken(void)
{
    was_woken = true;
    if (vb_tcp_transport.is_open)
        return;
    vb_tcp_sockets_serve();
    vb_tcp_sockets_arm();
}

bool vb_tcp_was_woken(void)
{
    bool was = was_woken;
    was_woken = false;
    return was;
}

bool vb_tcp_listen(void)
{
    if (listener.fd >= 0)
        return true;
    uint16_t port;
    int fd = vb_tcp_interfaces_list() && vb_tcp_sockets_open(woken) ? vb_tcp_port_open(&port) : -1;
    if (fd < 0)
        return false;
    listener.ready = accept_callers;
    if (!vb_tcp_socket_open(&listener, fd, EPOLLIN))
        return vb_fail(false, "cannot poll a TCP port: %s.", strerror(errno));
    vb_tcp_socket_option(&listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, CALL_SECONDS);
    vb_tcp_address_publish(port);
    return true;
}

bool vb_tcp_admit(void)
{
    return admits = vb_tcp_listen();
}

void vb_tcp_stop_listening(void)
{
    VB_LIST_EACH (link, &unproven)
        dismiss(VB_CONTAINER(link, struct caller, link));
    vb_timer_cancel(&accept_pause);
    vb_tcp_socket_close(&listener);
}
