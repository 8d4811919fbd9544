#include "ib/liveness.h"
#include "ib/rail.h"
#include "util/clock.h"
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define CALLS_TO_CONNECT 3 // Of vb_ib_liveness_ask(), for each address.
#define KEEP_ALIVES 4
#define ACCEPT_PAUSE (100 * VB_MILLISECOND)

static struct vb_ib_listener own;
static struct vb_watch listener = {.fd = -1};
static int open_checks;

static void listen_again(VB_UNUSED struct vb_timer *timer)
{
    vb_watch_add(&listener);
}

static struct vb_timer accept_pause = {.expired = listen_again};

static void hang_up(VB_UNUSED struct vb_watch *watch)
{
    int caller = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC);
    if (caller >= 0) {
        close(caller);
    } else if (errno == EMFILE || errno == ENFILE) { // The listener would stay readable.
        vb_watch_remove(&listener);
        vb_timer_set(&accept_pause, ACCEPT_PAUSE);
    }
}

// IPv6 is listed only where there is no IPv4.
static void list_ip(struct vb_ib_listener *list, const struct in6_addr *ip)
{
    if (IN6_IS_ADDR_V4MAPPED(ip)) {
        if (list->is_ipv6)
            *list = (struct vb_ib_listener){0};
        int at = 0;
        while (at < VB_IB_LISTENER_IPS && list->ips[at])
            at++;
        if (at < VB_IB_LISTENER_IPS)
            list->ips[at] = ip->s6_addr32[3];
    } else if (!list->ips[0]) {
        list->is_ipv6 = true;
        memcpy(list->ips, ip, sizeof list->ips);
    }
}

static struct in6_addr mapped(uint32_t ipv4)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), ipv4}};
}

static bool is_of_a_rail(const struct in6_addr *ip)
{
    int count = IN6_IS_ADDR_V4MAPPED(ip) ? vb_ib.rail_count : 1; // Only one of IPv6 fits the list.
    for (int index = 0; index < count; index++) {
        const struct vb_ib_address *address = &vb_ib.addresses[index];
        if (address->gid_type == IBV_GID_TYPE_ROCE_V2 && memcmp(ip, address->gid, sizeof *ip) == 0)
            return true;
    }
    return false;
}

// On RoCE v2 the rails' own addresses are enough, and test the very paths that packets take.
static struct vb_ib_listener list_own_ips(void)
{
    struct vb_ib_listener all = {0}, of_rails = {0};
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return all;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        const union vb_ib_socket_address *found = (const void *)each->ifa_addr;
        if (!found || (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP ||
            (found->any.sa_family != AF_INET && found->any.sa_family != AF_INET6))
            continue;
        struct in6_addr ip = found->any.sa_family == AF_INET ? mapped(found->v4.sin_addr.s_addr)
                                                             : found->v6.sin6_addr;
        if (is_of_a_rail(&ip))
            list_ip(&of_rails, &ip);
        else if (!IN6_IS_ADDR_LINKLOCAL(&ip))
            list_ip(&all, &ip);
    }
    freeifaddrs(interfaces);
    return of_rails.ips[0] ? of_rails : all;
}

static int new_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

// Verbs work without it, so a failure only leaves the TCP port at 0.
void vb_ib_liveness_open(struct vb_ib_listener *published)
{
    own = list_own_ips();
    listener = (struct vb_watch){new_socket(own.is_ipv6 ? AF_INET6 : AF_INET), hang_up};
    if (own.is_ipv6)
        setsockopt(listener.fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    union vb_ib_socket_address bound = {0};
    if (listen(listener.fd, INT32_MAX) == 0 &&
        getsockname(listener.fd, &bound.any, &(socklen_t){sizeof bound}) == 0) {
        own.tcp_port = own.is_ipv6 ? bound.v6.sin6_port : bound.v4.sin_port;
        vb_watch_add(&listener);
    }
    *published = own;
}

void vb_ib_liveness_close(void)
{
    vb_timer_cancel(&accept_pause);
    if (listener.fd >= 0) {
        vb_watch_remove(&listener);
        close(listener.fd);
    }
    listener.fd = -1;
}

static bool is_own_ipv4(uint32_t ip)
{
    for (int at = 0; at < VB_IB_LISTENER_IPS; at++)
        if (!own.is_ipv6 && own.ips[at] == ip)
            return true;
    return false;
}

// An address that two hosts share belongs to a bridge of each, and leads to neither from the other.
static bool choose_ip(struct vb_ib_liveness_check *check, const struct vb_ib_listener *peer,
                      struct in6_addr *ip)
{
    if (memcmp(peer->ips, own.ips, sizeof own.ips) == 0) {
        *ip = mapped(htonl(INADDR_LOOPBACK));
        return true;
    }
    if (peer->is_ipv6) {
        memcpy(ip, peer->ips, sizeof *ip);
        return true;
    }
    for (int tries = 0; tries < VB_IB_LISTENER_IPS; tries++, check->ip_index++) {
        uint32_t ipv4 = peer->ips[check->ip_index %= VB_IB_LISTENER_IPS];
        *ip = mapped(ipv4);
        if (ipv4 && !is_own_ipv4(ipv4))
            return true;
    }
    return false;
}

static void hang_up_on_peer(struct vb_ib_liveness_check *check)
{
    if (check->is_open) {
        close(check->socket);
        open_checks--;
    }
    check->is_open = false;
}

static void call(struct vb_ib_liveness_check *check, const struct vb_ib_listener *peer)
{
    struct in6_addr ip;
    if (!peer->tcp_port || !choose_ip(check, peer, &ip))
        return;
    union vb_ib_socket_address to =
        vb_ib_port_ip(&vb_ib_first_rail->port, ip.s6_addr, peer->tcp_port);
    int fd = check->socket = new_socket(to.any.sa_family);
    if (fd < 0)
        return;
    check->is_open = true;
    check->age = 0;
    open_checks++;
    int seconds = (int)vb_max(1, vb_ib_timeout / 32 / VB_SECOND);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEP_ALIVES}, sizeof(int));
    if (connect(fd, &to.any, sizeof to) != 0 && errno != EINPROGRESS) {
        vb_ib_liveness_end(check);
        check->ip_index++;
    }
}

static void look(struct vb_ib_liveness_check *check)
{
    struct pollfd state = {.fd = check->socket, .events = POLLIN | POLLOUT};
    if (poll(&state, 1, 0) < 0 || (!state.revents && ++check->age < CALLS_TO_CONNECT))
        return;
    if (state.revents == POLLOUT) {
        check->answer = VB_IB_PAUSED;
        return;
    }
    check->answer = state.revents == (POLLIN | POLLOUT) ? VB_IB_RUNNING : VB_IB_NO_SIGN;
    check->ip_index += check->answer == VB_IB_NO_SIGN;
    hang_up_on_peer(check);
}

enum vb_ib_liveness vb_ib_liveness_ask(struct vb_ib_liveness_check *check,
                                       const struct vb_ib_listener *peer)
{
    if (check->is_open)
        look(check);
    // Most descriptors are left to the program.
    if (!check->is_open && open_checks >= sysconf(_SC_OPEN_MAX) / 4)
        return VB_IB_PAUSED;
    if (!check->is_open)
        call(check, peer);
    return check->answer;
}

void vb_ib_liveness_end(struct vb_ib_liveness_check *check)
{
    hang_up_on_peer(check);
    check->answer = VB_IB_NO_SIGN;
}
