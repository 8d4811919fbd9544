#include "boot/mpirun.h"
#include "boot/boot.h"
#include "boot/events.h"
#include "boot/launcher.h"
#include "boot/report.h"
#include "util/diagnostic.h"
#include "util/lock.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/watch.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

static void receive(struct vb_watch *watch);

struct vb_boot_events vb_boot_events;

static struct vb_watch channel = {.fd = -1, .ready = receive};
static struct vb_bytes input, orders; // The second is what may be handled only from the poll set.
static _Atomic bool hung_up;

struct spawn_answer {
    uint64_t job;
    char *failure; // NULL until it has come.
};

static struct vb_map spawn_answers; // By ticket.

bool vb_mpirun_is_open(void)
{
    return channel.fd >= 0;
}

int vb_mpirun_fd(void)
{
    return channel.fd;
}

void vb_mpirun_send(struct vb_bytes *message)
{
    vb_wire_end(message);
    while (vb_mpirun_is_open() && vb_bytes_size(message)) {
        ssize_t sent =
            send(channel.fd, vb_bytes_front(message), vb_bytes_size(message), MSG_NOSIGNAL);
        if (sent >= 0)
            vb_bytes_consume(message, (size_t)sent);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = channel.fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    vb_bytes_free(message);
}

static void take_failure(struct vb_reader *message)
{
    struct vb_name name = {.job = (uint64_t)vb_wire_get(message)};
    name.rank = (int32_t)vb_wire_get(message);
    name.job_size = (int32_t)vb_wire_get(message);
    const char *cause = vb_wire_get_text(message);
    if (vb_boot_events.peer_failed && !message->bad)
        vb_boot_events.peer_failed(vb_directory_id(name), cause);
}

static void handle_orders(void)
{
    struct vb_bytes due = orders; // Handling one may take more in.
    orders = (struct vb_bytes){0};
    for (struct vb_reader message; vb_wire_take(&due, &message);) {
        int64_t kind = vb_wire_get(&message);
        if (kind == VB_MPIRUN_OVERSUBSCRIBED) {
            vb_boot.oversubscribed = true;
        } else if (kind == VB_MPIRUN_FAILED) {
            take_failure(&message);
        } else if (kind == VB_MPIRUN_REPORT_IS_NEAR && vb_boot_events.report_is_near) {
            vb_boot_events.report_is_near();
        } else if (kind == VB_MPIRUN_DESCRIBE) {
            struct vb_bytes report = vb_report_make(vb_boot_events.describe);
            vb_mpirun_send(&report);
        } else if (kind == VB_MPIRUN_SPAWNED) {
            struct spawn_answer *answer =
                vb_map_remove(&spawn_answers, vb_key(vb_wire_get(&message)));
            if (!answer)
                continue;
            answer->job = (uint64_t)vb_wire_get(&message);
            answer->failure = vb_format("%s", vb_wire_get_text(&message));
        } else if (kind == VB_MPIRUN_ABORT) {
            vb_boot_events.aborted((int)vb_wire_get(&message));
        }
    }
    vb_bytes_free(&due);
}

void vb_mpirun_hang_up(void)
{
    hung_up = true;
    vb_watch_remove(&channel);
    shutdown(channel.fd, SHUT_WR);
}

static void sort_input(void)
{
    for (struct vb_reader message; vb_wire_take(&input, &message);) {
        struct vb_reader whole = message;
        if (vb_wire_get(&message) != VB_MPIRUN_ADDRESS) {
            vb_wire_append(&orders, whole);
            continue;
        }
        int rank = vb_wire_get_below(&message, vb_boot.size);
        const char *address = vb_wire_get_text(&message);
        vb_directory_answer(rank, *address ? address : NULL, "it has ended without starting MPI.");
    }
}

static void handle_input(VB_UNUSED struct vb_timer *timer)
{
    sort_input();
    handle_orders();
}

static struct vb_timer soon = {.expired = handle_input};

static void read_input(void)
{
    int64_t size = vb_bytes_read(&input, channel.fd);
    if (!hung_up && (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)))
        vb_die("mpirun has gone, so this process ends too.");
}

static void receive(VB_UNUSED struct vb_watch *watch)
{
    read_input();
    handle_input(NULL);
}

bool vb_mpirun_publish(const char *address)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_PUBLISH);
    vb_wire_put_text(&message, address);
    vb_mpirun_send(&message);
    vb_launcher_requests++;
    return true;
}

bool vb_mpirun_ask(int rank)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_ASK);
    vb_wire_put(&message, rank);
    vb_mpirun_send(&message);
    vb_launcher_requests++;
    return true;
}

void vb_mpirun_collect(int milliseconds)
{
    if (poll(&(struct pollfd){.fd = channel.fd, .events = POLLIN}, 1, milliseconds) <= 0)
        return;
    read_input();
    sort_input();
    if (vb_bytes_size(&orders))
        vb_timer_set(&soon, 0);
}

bool vb_mpirun_spawn(struct vb_bytes *request, int64_t ticket, uint64_t *job)
{
    struct spawn_answer answer = {0};
    vb_map_put(&spawn_answers, vb_key(ticket), &answer);
    for (vb_mpirun_send(request); !answer.failure; receive(&channel)) {
        vb_unlock();
        // Not for ever: the progress thread may take the message first.
        poll(&(struct pollfd){.fd = channel.fd, .events = POLLIN}, 1, 5);
        vb_lock();
    }
    bool has_started = !*answer.failure || vb_fail(false, "%s", answer.failure);
    free(answer.failure);
    *job = answer.job;
    return has_started;
}

void vb_mpirun_adopt(int fd)
{
    channel.fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    vb_watch_add(&channel);
}
