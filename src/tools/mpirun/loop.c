#include "tools/mpirun/loop.h"
#include "boot/common.h"
#include "util/clock.h"
#include "util/memory.h"
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

static struct source **sources; // NULL where one was removed during a turn.
static struct pollfd *polled;
static size_t *polled_sources; // Indices.
static size_t source_count;
static struct vb_list timers = VB_LIST_INIT(timers);

static void (*handle_signal)(int signal);
static sigset_t first_mask;
static struct rlimit first_file_limit;

void quit(int exit_code, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "mpirun: %s\n", text);
    _exit(exit_code);
}

void loop_add(struct source *source)
{
    sources = vb_realloc(sources, source_count + 1, sizeof(struct source *));
    polled = vb_realloc(polled, source_count + 1, sizeof *polled);
    polled_sources = vb_realloc(polled_sources, source_count + 1, sizeof *polled_sources);
    sources[source_count] = source;
    source->position = ++source_count;
}

void loop_remove(struct source *source)
{
    if (source->position)
        sources[source->position - 1] = NULL;
    source->position = 0;
}

void loop_close(struct source *source)
{
    if (source->position)
        close(source->fd);
    loop_remove(source);
}

// Timers do not run out while the job is suspended. Never 0, which marks a timer that is not set.
static int64_t now(void)
{
    static struct vb_stopwatch watch = {.elapsed = 1};
    return vb_stopwatch_read(&watch);
}

void loop_cancel_timer(struct timer *timer)
{
    if (timer->deadline)
        vb_list_remove(&timer->link);
    timer->deadline = 0;
}

void loop_set_timer(struct timer *timer, int64_t nanoseconds_from_now)
{
    loop_cancel_timer(timer);
    timer->deadline = now() + nanoseconds_from_now;
    vb_list_append(&timers, &timer->link);
}

void loop_put_off_timer(struct timer *timer, int64_t least_from_now)
{
    if (timer->deadline)
        timer->deadline = vb_max(timer->deadline, now() + least_from_now);
}

static struct timer *first_timer(void)
{
    struct timer *first = NULL;
    VB_LIST_EACH (link, &timers) {
        struct timer *timer = VB_CONTAINER(link, struct timer, link);
        if (!first || timer->deadline < first->deadline)
            first = timer;
    }
    return first;
}

static void read_signals(struct source *source)
{
    struct signalfd_siginfo info;
    while (read(source->fd, &info, sizeof info) == sizeof info)
        handle_signal((int)info.ssi_signo);
}

void loop_catch_signals(const int *signals, void (*handle)(int signal))
{
    static struct source source = {.events = POLLIN, .ready = read_signals};
    sigset_t caught;
    sigemptyset(&caught);
    for (; *signals; signals++)
        sigaddset(&caught, *signals);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN) // Under nohup.
        sigdelset(&caught, SIGHUP);
    handle_signal = handle;
    source.fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (source.fd < 0)
        quit(1, "cannot catch signals: %s.", strerror(errno));
    signal(SIGCHLD, SIG_DFL); // Ignored, it would take the children's statuses away.
    sigaddset(&caught, SIGPIPE);
    sigaddset(&caught, SIGTTIN);
    sigaddset(&caught, SIGTTOU);
    sigprocmask(SIG_BLOCK, &caught, &first_mask);
    loop_add(&source);
}

void loop_allow_many_files(void)
{
    getrlimit(RLIMIT_NOFILE, &first_file_limit);
    rlim_t most = first_file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
}

void loop_restore_for_child(void)
{
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
    setrlimit(RLIMIT_NOFILE, &first_file_limit);
}

// Returns how many are to be polled.
static size_t gather_sources(void)
{
    size_t kept = 0, count = 0;
    for (size_t index = 0; index < source_count; index++) {
        struct source *source = sources[index];
        if (!source)
            continue;
        if (source->events) {
            polled[count] = (struct pollfd){source->fd, source->events, 0};
            polled_sources[count++] = kept;
        }
        sources[kept] = source;
        source->position = ++kept;
    }
    source_count = kept;
    return count;
}

void loop_turn(void)
{
    size_t count = gather_sources();
    struct timer *timer = first_timer();
    int64_t left = timer ? vb_max(timer->deadline - now(), 0) : 0;
    struct timespec limit = vb_timespec(vb_min(left, VB_SECOND));
    if (ppoll(polled, count, timer ? &limit : NULL, NULL) < 0 && errno != EINTR)
        quit(1, "cannot wait for events: %s.", strerror(errno));
    for (size_t index = 0; index < count; index++) {
        struct source *source = sources[polled_sources[index]];
        if (polled[index].revents && source && source->events)
            source->ready(source);
    }
    timer = first_timer();
    if (timer && timer->deadline <= now()) {
        loop_cancel_timer(timer);
        timer->expire();
    }
}
