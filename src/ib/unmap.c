// By userfaultfd. Ranges are registered for write protection and never protected, so events come
// but faults do not. Whoever unmaps sleeps until the event is read, perhaps inside free() or with
// the library's lock: so the reader is a thread of its own, which needs neither.
// docs/registration.md lists the ways in which pages can go, and how each is covered.
#include "ib/unmap.h"
#include "ib/intercept.h"
#include "util/message.h"
#include "util/thread.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RANGES_MAX 128
#define SETTLE_TRIES 100

// UFFD_FEATURE_WP_HUGETLBFS_SHMEM. It dates the kernel to 5.19, backports allowed for: older ones
// copy a pinned page at the first store after mprotect().
#define FEATURE_OF_5_19 (1 << 12)

struct range {
    uintptr_t start, end;
};

static int events = -1, doorbell = -1, stop_request = -1;
static pthread_t thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct range lost[RANGES_MAX];
static int lost_count;

static void record(const struct uffd_msg *message)
{
    struct range range = {message->arg.remove.start, message->arg.remove.end};
    if (message->event == UFFD_EVENT_REMAP)
        range = (struct range){message->arg.remap.from,
                               message->arg.remap.from + message->arg.remap.len};
    if (lost_count == 0)
        eventfd_write(doorbell, 1);
    if (lost_count == RANGES_MAX)
        lost[RANGES_MAX - 1] = (struct range){0, UINTPTR_MAX};
    else
        lost[lost_count++] = range;
}

static void close_once(int *descriptor)
{
    int open = *descriptor;
    *descriptor = -1;
    if (open >= 0)
        close(open);
}

static void *monitor(VB_UNUSED void *argument)
{
    for (;;) {
        struct pollfd ready[] = {{events, POLLIN, 0}, {stop_request, POLLIN, 0}};
        poll(ready, VB_LENGTH(ready), -1);
        if (ready[0].revents & POLLNVAL)
            return NULL;
        if (ready[1].revents)
            break;
        // Locked before the read, which lets the unmapping thread go on.
        pthread_mutex_lock(&mutex);
        struct uffd_msg message;
        if (read(events, &message, sizeof message) == sizeof message)
            record(&message);
        pthread_mutex_unlock(&mutex);
    }
    // A thread that ends discards its stack, which may be watched, and nobody would read the event.
    pthread_mutex_lock(&mutex);
    close_once(&events);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

// In a forked child too: its copy would keep the parent's memory watched after the reader has gone.
static void close_all(void)
{
    close_once(&events);
    close_once(&doorbell);
    close_once(&stop_request);
}

static int open_all(void)
{
    static bool has_fork_handler;
    if (!has_fork_handler && pthread_atfork(NULL, NULL, close_all) != 0)
        return ENOMEM;
    has_fork_handler = true;
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (events < 0 || ioctl(events, UFFDIO_API, &api) != 0)
        return errno;
    if (!(api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) || !(api.features & FEATURE_OF_5_19))
        return EOPNOTSUPP;
    doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    stop_request = eventfd(0, EFD_CLOEXEC);
    return doorbell < 0 || stop_request < 0 ? errno : 0;
}

bool vb_ib_unmap_start(void)
{
    int error = open_all();
    if (!error && vb_thread_start(&thread, "verbatim-unmap", monitor, NULL))
        return true;
    close_all();
    if (!error)
        return false;
    return vb_fail(false,
                   "large buffers are registered anew for each message, which is slower, because "
                   "userfaultfd cannot be used (%s). Use Linux 5.19 or later and let the "
                   "container's seccomp filter allow it, or set VERBATIM_IB_CACHE_SIZE=0 to "
                   "accept this.",
                   strerror(error));
}

void vb_ib_unmap_stop(void)
{
    pthread_mutex_lock(&mutex); // Orders every use of `events` before the reader closes it.
    eventfd_write(stop_request, 1);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
    close_all();
    lost_count = 0;
}

int vb_ib_unmap_descriptor(void)
{
    return doorbell;
}

// Takes the rest of a line of the list of mappings. A file's mapping loses its pages when the file
// is cut, with no event, even the copies in a private one. Anonymous huge pages have a file too,
// but no program can open it.
static bool is_private_and_anonymous(const char *fields)
{
    char sharing;
    int at = 0;
    if (sscanf(fields, " %*3c%c %*s %n", &sharing, &at) != 1 || sharing != 'p')
        return false;
    const char *path = strchr(fields + at, '/');
    return path ? strcmp(path, "/anon_hugepage (deleted)\n") == 0
                : strncmp(fields + at, "00:00 0 ", strlen("00:00 0 ")) == 0;
}

// Widens a range to the mappings that hold it. Watching part of one would split it, and the
// application's mremap() of the whole would then fail.
static bool widen_to_mappings(struct range *range)
{
    // /proc/self lists nothing once the main thread has ended.
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    uintptr_t covered = range->start;
    while (covered < range->end && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (end <= covered)
            continue;
        if (start > covered || !is_private_and_anonymous(rest))
            break;
        if (start < range->start)
            range->start = start;
        covered = end;
    }
    free(line);
    fclose(maps);
    bool is_covered = covered >= range->end;
    range->end = covered;
    return is_covered;
}

bool vb_ib_unmap_watch(uintptr_t start, uintptr_t end)
{
    struct range range = {start, end};
    if (!widen_to_mappings(&range))
        return false;
    struct uffdio_register request = {.range = {range.start, range.end - range.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(events, UFFDIO_REGISTER, &request) == 0;
}

void vb_ib_unmap_collect(vb_ib_unmap_handler *handle)
{
    // Copied out, since the handler may free memory.
    struct range ranges[RANGES_MAX];
    pthread_mutex_lock(&mutex);
    int count = lost_count;
    memcpy(ranges, lost, count * sizeof *ranges);
    lost_count = 0;
    eventfd_t rings;
    if (count)
        eventfd_read(doorbell, &rings);
    pthread_mutex_unlock(&mutex);
    for (int at = 0; at < count; at++)
        handle(ranges[at].start, ranges[at].end);
}

// An event is sent after the pages have gone, so another thread could map the address again and
// send from it first. From before they go until the event is read, the kernel answers this empty
// request with EAGAIN, and otherwise with EINVAL.
static bool have_all_events_arrived(void)
{
    struct uffdio_writeprotect nothing = {0};
    for (int tries = 0; tries < SETTLE_TRIES; tries++) {
        if (ioctl(events, UFFDIO_WRITEPROTECT, &nothing) == 0 || errno != EAGAIN)
            return errno == EINVAL;
        sched_yield();
    }
    return false;
}

bool vb_ib_unmap_settle(vb_ib_unmap_handler *handle)
{
    static bool is_blind;
    if (is_blind)
        return false;
    enum vb_ib_interception seen = vb_ib_intercept_check();
    is_blind = seen == VB_IB_NOT_POSSIBLE;
    if (is_blind)
        vb_warn("large buffers are registered anew for each message, which is slower, because %s. "
                "Link it as position-independent and run it without tools that redirect that "
                "call, or set VERBATIM_IB_CACHE_SIZE=0 to accept this.",
                vb_failure());
    if (seen != VB_IB_NO_CALL)
        handle(0, UINTPTR_MAX);
    if (is_blind || seen == VB_IB_NOT_YET || !have_all_events_arrived())
        return false;
    vb_ib_unmap_collect(handle);
    return true;
}
