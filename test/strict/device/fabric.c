// Carries packets between processes over Unix sockets in the folder $STRICT_FABRIC, and keeps time.
// A thread does the device's work while the program is not polling.
#include "strict.h"
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_NODES 16384

// A stream in one direction.
struct wire {
    int fd;   // -1 once the other process is gone.
    int node; // Where it leads; 0 if it comes in.
    bool is_full;
    struct fifo outgoing;
    struct header header;
    struct packet *incoming;
    size_t done; // Bytes of the current packet.
    struct wire *next;
};

int own_node;
static const char *folder;
static struct wire *wires_to[MAX_NODES], *all_wires;
static int poll_set, listener, timer, atomic_locks[MAX_DEVICES];
static int64_t next_wake = INT64_MAX;

static int checked(int result, const char *what)
{
    REQUIRE(result >= 0, "usage", "%s: %s", what, strerror(errno));
    return result;
}

struct packet *packet_new(struct header header)
{
    struct packet *packet = allocate(sizeof *packet + header.size);
    packet->header = header;
    return packet;
}

static struct sockaddr_un address_of(int node)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/node%d", folder, node);
    return address;
}

static void watch(int operation, int fd, uint32_t events, void *owner)
{
    checked(epoll_ctl(poll_set, operation, fd, &(struct epoll_event){events, {owner}}), "epoll");
}

static struct wire *wire_new(int fd, int node)
{
    struct wire *wire = allocate(sizeof *wire);
    *wire = (struct wire){.fd = fd, .node = node, .next = all_wires};
    watch(EPOLL_CTL_ADD, fd, EPOLLIN, wire);
    return all_wires = wire;
}

static void wire_cut(struct wire *wire)
{
    watch(EPOLL_CTL_DEL, wire->fd, 0, NULL);
    close(wire->fd);
    wire->fd = -1;
    while (wire->outgoing.first)
        free(fifo_pop(&wire->outgoing));
    if (wire->node)
        fabric_wake_at(now());
}

static void wire_write(struct wire *wire)
{
    for (struct packet *packet; (packet = fifo_first(&wire->outgoing));) {
        size_t left = sizeof packet->header + packet->header.size - wire->done;
        ssize_t sent = send(wire->fd, (char *)&packet->header + wire->done, left, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN) {
            wire_cut(wire);
            return;
        }
        if (sent < 0)
            break;
        wire->done = (size_t)sent == left ? 0 : wire->done + sent;
        if (wire->done == 0)
            free(fifo_pop(&wire->outgoing));
    }
    bool is_full = wire->outgoing.first;
    if (is_full != wire->is_full)
        watch(EPOLL_CTL_MOD, wire->fd, EPOLLIN | (is_full ? EPOLLOUT : 0), wire);
    wire->is_full = is_full;
}

static bool wire_fill(struct wire *wire, void *buffer, size_t size)
{
    while (wire->done < size) {
        ssize_t got = recv(wire->fd, (char *)buffer + wire->done, size - wire->done, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            wire_cut(wire);
        if (got <= 0)
            return false;
        wire->done += got;
    }
    wire->done = 0;
    return true;
}

static void wire_read(struct wire *wire)
{
    static void (*const takers[])(struct packet *) = {[PACKET_REQUEST] = responder_take_request,
                                                      [PACKET_REPLY] = requester_take_reply,
                                                      [PACKET_DATAGRAM] = datagram_take,
                                                      [PACKET_CM] = cm_take};
    while (wire->incoming || wire_fill(wire, &wire->header, sizeof wire->header)) {
        struct packet *packet = wire->incoming ? wire->incoming : packet_new(wire->header);
        wire->incoming = packet;
        if (!wire_fill(wire, packet->data, packet->header.size))
            return;
        wire->incoming = NULL;
        takers[packet->header.kind](packet);
    }
}

static int new_socket(void)
{
    return checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket");
}

void fabric_send(int node, struct packet *packet)
{
    REQUIRE(node > 0 && node < MAX_NODES, "address", "a packet is sent to no port");
    if (!wires_to[node]) {
        struct sockaddr_un address = address_of(node);
        wires_to[node] = wire_new(new_socket(), node);
        if (connect(wires_to[node]->fd, (struct sockaddr *)&address, sizeof address) != 0)
            wire_cut(wires_to[node]);
    }
    if (fabric_has_lost(node)) {
        free(packet);
        fabric_wake_at(now());
        return;
    }
    fifo_push(&wires_to[node]->outgoing, packet);
    wire_write(wires_to[node]);
}

bool fabric_has_lost(int node)
{
    return node < MAX_NODES && wires_to[node] && wires_to[node]->fd < 0;
}

void fabric_wake_at(int64_t time)
{
    if (time >= next_wake)
        return;
    next_wake = time;
    struct itimerspec when = {.it_value = {time / SECOND, time % SECOND}};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void wake(void)
{
    timerfd_settime(timer, 0, &(struct itimerspec){0}, NULL);
    next_wake = INT64_MAX;
    qp_each(qp_advance);
    datagrams_advance();
    cm_advance();
}

static void serve(void *owner, uint32_t events)
{
    struct wire *wire = owner;
    if (owner == &listener) {
        for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;)
            wire_read(wire_new(fd, 0));
    } else if (owner != &timer && wire->fd >= 0) {
        // Nothing comes back on an outgoing wire, and its `done` counts what was written.
        (!wire->node ? wire_read : events == EPOLLOUT ? wire_write : wire_cut)(wire);
    }
}

void fabric_progress(void)
{
    struct epoll_event ready[64];
    int count = epoll_wait(poll_set, ready, 64, 0);
    for (int index = 0; index < count; index++)
        serve(ready[index].data.ptr, ready[index].events);
    if (next_wake <= now())
        wake();
}

// An acknowledgement that has been sent must not be lost when the process exits.
void fabric_flush(void)
{
    int64_t deadline = now() + SECOND;
    for (struct wire *wire = all_wires; wire; wire = wire->next)
        while (wire->outgoing.first && now() < deadline)
            fabric_progress();
}

int fabric_open_file(const char *name, int device, long number)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s%d.%ld", folder, name, device, number);
    return checked(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666), path);
}

void fabric_lock_atomics(int device, bool locked)
{
    while (flock(atomic_locks[device], locked ? LOCK_EX : LOCK_UN) != 0 && errno == EINTR)
        continue;
}

static void *work_in_background(void *unused)
{
    while (true) {
        poll(&(struct pollfd){.fd = poll_set, .events = POLLIN}, 1, -1);
        ENTER();
        fabric_progress();
    }
    return unused;
}

// A child that kept the sockets would make its dead parent look alive.
static void leave_in_child(void)
{
    is_forked_child = true;
    close(listener);
    for (struct wire *wire = all_wires; wire; wire = wire->next)
        if (wire->fd >= 0)
            close(wire->fd);
}

// Sockets are never unlinked, so no node number is used twice.
static void take_node_number(void)
{
    listener = new_socket();
    struct sockaddr_un address;
    do {
        address = address_of(++own_node);
    } while (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 &&
             errno == EADDRINUSE);
    checked(listen(listener, SOMAXCONN), address.sun_path);
}

static void start_thread(void)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    REQUIRE(pthread_create(&thread, NULL, work_in_background, NULL) == 0, "usage", "no thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setname_np(thread, "strict device");
    pthread_detach(thread);
}

void fabric_join(void)
{
    if (own_node)
        return;
    folder = getenv("STRICT_FABRIC");
    profile_load();
    mkdir(folder, 0700);
    for (int device = 0; device < MAX_DEVICES; device++)
        if (adapters[device].verbs.name[0])
            atomic_locks[device] = fabric_open_file("atomics", device, 0);
    take_node_number();
    REQUIRE(!profile.has_subnets || own_node < 255, "usage", "a subnet holds 254 processes");
    poll_set = checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    timer = checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create");
    watch(EPOLL_CTL_ADD, listener, EPOLLIN, &listener);
    watch(EPOLL_CTL_ADD, timer, EPOLLIN, &timer);
    pthread_atfork(NULL, NULL, leave_in_child);
    start_thread();
}
