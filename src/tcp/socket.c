#include "tcp/socket.h"
#include "util/diagnostic.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define EVENTS_PER_POLL 32
#define DESCRIPTORS_MAX (1 << 20)

static void wake(struct vb_watch *watch);

static struct vb_watch set = {.fd = -1, .ready = wake};
static void (*on_wake)(void);
static bool is_armed;
static struct vb_tcp_socket *exempt;

static struct epoll_event batch[EVENTS_PER_POLL]; // That is being served.
static int batch_size;

static struct rlimit first_limit;
static rlim_t open_count;

static void wake(VB_UNUSED struct vb_watch *watch)
{
    is_armed = false;
    on_wake();
}

bool vb_tcp_sockets_open(void (*woken)(void))
{
    if (set.fd >= 0)
        return true;
    if ((set.fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return vb_fail(false, "cannot poll TCP sockets: %s. Check the limit \"ulimit -n\".",
                       strerror(errno));
    getrlimit(RLIMIT_NOFILE, &first_limit);
    on_wake = woken;
    vb_watch_add(&set);
    vb_tcp_sockets_arm();
    return true;
}

int vb_tcp_sockets_allowed(void)
{
    return (int)(first_limit.rlim_max < DESCRIPTORS_MAX ? first_limit.rlim_max : DESCRIPTORS_MAX) /
           2;
}

// Beyond half of the soft limit ours go above it, so that the program's stay small enough for
// select(2).
static int leave_low_numbers(int fd)
{
    if (open_count < first_limit.rlim_cur / 2 || first_limit.rlim_cur == first_limit.rlim_max)
        return fd;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){first_limit.rlim_max, first_limit.rlim_max});
    int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)first_limit.rlim_cur);
    if (high < 0)
        return fd;
    close(fd);
    return high;
}

static int control(int operation, struct vb_tcp_socket *socket, uint32_t events)
{
    return epoll_ctl(set.fd, operation, socket->fd,
                     &(struct epoll_event){.events = events, .data.ptr = socket});
}

bool vb_tcp_socket_open(struct vb_tcp_socket *socket, int fd, uint32_t events)
{
    socket->fd = leave_low_numbers(fd);
    open_count++;
    if (control(EPOLL_CTL_ADD, socket, events) == 0)
        return true;
    int error = errno;
    vb_tcp_socket_close(socket);
    errno = error;
    return false;
}

void vb_tcp_sockets_exempt(struct vb_tcp_socket *socket)
{
    if (vb_likely(socket == exempt) || is_armed)
        return;
    if (exempt && control(EPOLL_CTL_ADD, exempt, EPOLLIN) != 0)
        vb_die("cannot poll a TCP socket: %s. Raise the sysctl fs.epoll.max_user_watches.",
               strerror(errno));
    if ((exempt = socket))
        control(EPOLL_CTL_DEL, socket, 0);
}

void vb_tcp_socket_listen_for(struct vb_tcp_socket *socket, uint32_t events)
{
    if (socket == exempt)
        vb_tcp_sockets_exempt(NULL);
    control(EPOLL_CTL_MOD, socket, events);
}

static void forget(struct vb_tcp_socket *socket)
{
    for (int at = 0; at < batch_size; at++)
        if (batch[at].data.ptr == socket)
            batch[at].data.ptr = NULL;
    if (socket == exempt)
        exempt = NULL;
    socket->fd = -1;
}

void vb_tcp_socket_move(struct vb_tcp_socket *to, struct vb_tcp_socket *from)
{
    to->fd = from->fd;
    forget(from);
    vb_tcp_socket_listen_for(to, EPOLLIN);
}

void vb_tcp_socket_close(struct vb_tcp_socket *socket)
{
    if (socket->fd < 0)
        return;
    // A forked child's copy would keep it in the set, and the connection up.
    control(EPOLL_CTL_DEL, socket, 0);
    shutdown(socket->fd, SHUT_RDWR);
    close(socket->fd);
    open_count--;
    forget(socket);
}

void vb_tcp_socket_option(const struct vb_tcp_socket *socket, int level, int name, int value)
{
    setsockopt(socket->fd, level, name, &value, sizeof value);
}

bool vb_tcp_sockets_serve(void)
{
    int count = batch_size = epoll_wait(set.fd, batch, EVENTS_PER_POLL, 0);
    for (int at = 0; at < count; at++) {
        struct vb_tcp_socket *socket = batch[at].data.ptr;
        if (socket)
            socket->ready(socket, batch[at].events);
    }
    batch_size = 0;
    return count > 0;
}

void vb_tcp_sockets_arm(void)
{
    vb_tcp_sockets_exempt(NULL);
    if (!is_armed)
        vb_watch_arm(&set, is_armed = true);
}

// Else each packet would stir the progress thread, which finds it gone and so never stands by.
void vb_tcp_sockets_disarm(void)
{
    if (vb_likely(!is_armed))
        return;
    vb_watch_arm(&set, is_armed = false);
    vb_watch_wake();
}
