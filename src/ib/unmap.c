// By userfaultfd. Ranges are registered for write protection and never protected, so events come
// but faults do not. Whoever unmaps sleeps until the event is read, perhaps inside free() or with
// the library's lock: so the reader is a thread of its own, which needs neither.
// docs/internals/verbs.md lists the ways in which pages can go, and how each is covered.
#include "ib/unmap.h"
#include "ib/intercept.h"
#include "ib/mappings.h"
#include "util/counter.h"
#include "util/diagnostic.h"
#include "util/thread.h"
#include "util/watch.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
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

static uint64_t questions;
VB_COUNTER(questions, "ib_registration_checks", VB_EVENTS,
           "Lookups in the registration cache that had to ask the kernel whether another thread "
           "was unmapping memory.");

struct loss {
    uintptr_t start, end;
    bool is_unmapped; // Else only the pages are discarded.
};

static const struct loss everything = {0, UINTPTR_MAX, true};

static int events = -1, doorbell = -1, stop_request = -1;
static struct vb_watch losses_watch;
static vb_ib_unmap_handler *handle;
static pthread_t thread;
static sem_t has_started;
static bool has_own_descriptors, has_seen_threads;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct loss lost[RANGES_MAX];
static int lost_count;

static void record(const struct uffd_msg *message)
{
    struct loss loss = {message->arg.remove.start, message->arg.remove.end,
                        message->event != UFFD_EVENT_REMOVE};
    if (message->event == UFFD_EVENT_REMAP) {
        loss.start = message->arg.remap.from;
        loss.end = loss.start + message->arg.remap.len;
    }
    if (lost_count == 0)
        eventfd_write(doorbell, 1);
    if (lost_count == RANGES_MAX)
        lost[RANGES_MAX - 1] = everything;
    else
        lost[lost_count++] = loss;
}

static void close_once(int *descriptor)
{
    int open = *descriptor;
    *descriptor = -1;
    if (open >= 0)
        close(open);
}

// Gives this thread a table of descriptors with only ours in it, so that events go on arriving
// whatever the application closes.
static bool keep_own_descriptors(void)
{
    int last = (int)vb_max(events, vb_max(doorbell, stop_request));
    if (syscall(SYS_close_range, last + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0)
        return false;
    for (int each = 0; each < last; each++)
        if (each != events && each != doorbell && each != stop_request)
            syscall(SYS_close, each);
    return true;
}

static void *monitor(VB_UNUSED void *argument)
{
    struct pollfd ready[] = {{events, POLLIN, 0}, {stop_request, POLLIN, 0}};
    has_own_descriptors = keep_own_descriptors();
    sem_post(&has_started);
    for (;;) {
        poll(ready, VB_LENGTH(ready), -1);
        if (ready[0].revents & POLLNVAL)
            return NULL;
        if (ready[1].revents)
            break;
        // Locked before the read, which lets the unmapping thread go on.
        pthread_mutex_lock(&mutex);
        struct uffd_msg message;
        if (read(ready[0].fd, &message, sizeof message) == sizeof message)
            record(&message);
        pthread_mutex_unlock(&mutex);
    }
    // A thread that ends discards its stack, which may be watched, and nobody would read the event.
    pthread_mutex_lock(&mutex);
    if (has_own_descriptors)
        syscall(SYS_close, ready[0].fd);
    else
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

static void hand_over(struct loss loss)
{
    if (loss.is_unmapped)
        vb_ib_mappings_forget(loss.start, loss.end);
    handle(loss.start, loss.end);
}

// Also keeps freed memory from staying pinned until the next large message.
static void collect(VB_UNUSED struct vb_watch *watch)
{
    // Copied out, since the handler may free memory.
    struct loss losses[RANGES_MAX];
    pthread_mutex_lock(&mutex);
    int count = lost_count;
    memcpy(losses, lost, count * sizeof *losses);
    lost_count = 0;
    eventfd_t rings;
    if (count)
        eventfd_read(doorbell, &rings);
    pthread_mutex_unlock(&mutex);
    for (int at = 0; at < count; at++)
        hand_over(losses[at]);
}

bool vb_ib_unmap_start(vb_ib_unmap_handler *handler)
{
    int error = open_all();
    sem_init(&has_started, 0, 0);
    if (!error && vb_thread_start(&thread, "verbatim-unmap", monitor, NULL)) {
        while (sem_wait(&has_started) != 0)
            continue;
        vb_locking_threads++;
        handle = handler;
        losses_watch = (struct vb_watch){doorbell, collect};
        vb_watch_add(&losses_watch);
        return true;
    }
    close_all();
    if (!error)
        return false;
    return vb_fail(
        false,
        "large buffers are copied or registered anew each time, which is slower, because "
        "userfaultfd cannot be used (%s). Use Linux 5.19 or later and let the "
        "container's seccomp filter allow it, or set VERBATIM_IB_CACHE_SIZE=0 to "
        "accept this.",
        strerror(error));
}

void vb_ib_unmap_stop(void)
{
    vb_watch_remove(&losses_watch);
    pthread_mutex_lock(&mutex); // Orders every use of `events` before the reader closes it.
    vb_locking_threads--;
    eventfd_write(stop_request, 1);
    if (has_own_descriptors)
        close_once(&events);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
    close_all();
    lost_count = 0;
    has_seen_threads = false;
    vb_ib_mappings_forget(0, UINTPTR_MAX);
}

static bool start_watching(uintptr_t start, uintptr_t end)
{
    struct uffdio_register request = {.range = {start, end - start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(events, UFFDIO_REGISTER, &request) == 0;
}

bool vb_ib_unmap_watch(uintptr_t start, uintptr_t end)
{
    return vb_ib_mappings_watch(start, end, start_watching);
}

// The C library has exported this for debuggers since 2.34.
static const unsigned *thread_count;

__attribute__((constructor)) static void find_thread_count(void)
{
    if (!(thread_count = dlsym(RTLD_DEFAULT, "__nptl_nthreads")))
        dlerror();
}

// A lone thread has returned from its last unmapping, so that event has been read. Once there has
// been another, the answer stays no: it may unmap an older thread's stack after it is counted out.
static bool has_one_application_thread(void)
{
    has_seen_threads |= !thread_count || vb_ib_may_hide_threads ||
                        __atomic_load_n(thread_count, __ATOMIC_ACQUIRE) != vb_locking_threads + 1;
    return !has_seen_threads;
}

// An event is sent after the pages have gone, so another thread could map the address again and
// send from it first. From before they go until the event is read, the kernel answers this empty
// request with EAGAIN, and otherwise with EINVAL.
static bool have_all_events_arrived(void)
{
    if (has_own_descriptors && has_one_application_thread())
        return true;
    questions++;
    struct uffdio_writeprotect nothing = {0};
    for (int tries = 0; tries < SETTLE_TRIES; tries++) {
        if (ioctl(events, UFFDIO_WRITEPROTECT, &nothing) == 0 || errno != EAGAIN)
            return errno == EINVAL;
        sched_yield();
    }
    return false;
}

bool vb_ib_unmap_settle(void)
{
    static bool is_blind;
    if (is_blind)
        return false;
    enum vb_ib_interception seen = vb_ib_intercept_check();
    is_blind = seen == VB_IB_NOT_POSSIBLE;
    if (is_blind)
        vb_warn(
            "large buffers are copied or registered anew each time, which is slower, because %s. "
            "Link it as position-independent and run it without tools that redirect that "
            "call, or set VERBATIM_IB_CACHE_SIZE=0 to accept this.",
            vb_failure());
    if (seen != VB_IB_NO_CALL)
        hand_over(everything);
    if (is_blind || seen == VB_IB_NOT_YET || !have_all_events_arrived())
        return false;
    collect(&losses_watch);
    return true;
}
