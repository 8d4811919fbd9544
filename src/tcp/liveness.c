#include "tcp/liveness.h"
#include "tcp/address.h"
#include "tcp/listener.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#define CALLS_TO_CONNECT 3 // Of vb_liveness_ask(), for each route.
#define KEEP_ALIVES 4

static int open_checks;

void vb_liveness_open(void)
{
    if (!vb_tcp_listen())
        vb_failure_clear();
}

static void hang_up(struct vb_liveness_check *check)
{
    if (check->is_open) {
        close(check->socket);
        open_checks--;
    }
    check->is_open = false;
}

// Over the loopback, or a quick network, the first look may find it connected already.
static void look(struct vb_liveness_check *check)
{
    struct pollfd state = {.fd = check->socket, .events = POLLIN | POLLOUT};
    if (poll(&state, 1, 0) < 0 || (!state.revents && check->age++ < CALLS_TO_CONNECT))
        return;
    if (state.revents == POLLOUT) {
        if (check->has_asked)
            check->answer = VB_PAUSED;
        else
            shutdown(check->socket, SHUT_WR);
        check->has_asked = true;
        return;
    }
    bool has_hung_up = (state.revents & (POLLIN | POLLERR)) == POLLIN;
    check->answer = has_hung_up ? VB_RUNNING : VB_NO_SIGN;
    check->route += !has_hung_up;
    hang_up(check);
}

static struct vb_tcp_routes routes_to(const struct vb_peer_address *peer,
                                      const struct vb_liveness_paths *paths)
{
    struct vb_tcp_routes all = vb_tcp_routes(peer), same = {.port = all.port};
    for (int route = 0; route < all.count; route++) {
        bool is_a_path = false;
        for (int path = 0; path < paths->count; path++)
            is_a_path |= IN6_ARE_ADDR_EQUAL(&all.ips[route], &paths->ips[path]);
        if (is_a_path)
            same.ips[same.count++] = all.ips[route];
    }
    return same.count ? same : all;
}

static void call(struct vb_liveness_check *check, struct vb_tcp_routes routes, int64_t pace)
{
    union vb_tcp_socket_address to =
        vb_tcp_socket_address(routes.ips[check->route %= routes.count], routes.port);
    int fd =
        routes.port ? socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
    if (fd < 0)
        return;
    *check = (struct vb_liveness_check){fd, .route = check->route, .is_open = true,
                                        .answer = check->answer};
    open_checks++;
    int seconds = (int)vb_max(1, pace / VB_SECOND);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEP_ALIVES}, sizeof(int));
    if (connect(fd, &to.any, sizeof to) == 0 || errno == EINPROGRESS) {
        look(check);
    } else {
        vb_liveness_end(check);
        check->route++;
    }
}

enum vb_liveness vb_liveness_ask(struct vb_liveness_check *check,
                                 const struct vb_peer_address *peer,
                                 const struct vb_liveness_paths *paths, int64_t pace)
{
    if (check->is_open)
        look(check);
    // Most descriptors are left to the program.
    if (!check->is_open && open_checks >= sysconf(_SC_OPEN_MAX) / 4)
        return VB_PAUSED;
    if (!check->is_open)
        call(check, routes_to(peer, paths), pace);
    return check->answer;
}

void vb_liveness_end(struct vb_liveness_check *check)
{
    hang_up(check);
    check->answer = VB_NO_SIGN;
}
