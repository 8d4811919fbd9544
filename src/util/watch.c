#include "util/watch.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void fire_timers(struct vb_watch *watch);

_Atomic bool vb_watch_is_idle;

static int poll_set = -1, thread_wake_fd, poller_wake_fd;
static _Atomic bool poller_sleeps;
static struct vb_watch alarm_clock = {.ready = fire_timers};
static struct vb_list timers = VB_LIST_INIT(timers); // Earliest first.

static int or_die(int result)
{
    if (result < 0)
        vb_die("cannot set up the poll set: %s. Check the limit \"ulimit -n\".", strerror(errno));
    return result;
}

static void add(struct vb_watch *watch)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};
    or_die(epoll_ctl(poll_set, EPOLL_CTL_ADD, watch->fd, &event));
}

void vb_watch_open(void)
{
    if (poll_set >= 0)
        return;
    poll_set = or_die(epoll_create1(EPOLL_CLOEXEC));
    thread_wake_fd = or_die(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    poller_wake_fd = or_die(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    alarm_clock.fd = or_die(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    add(&alarm_clock);
}

void vb_watch_add(struct vb_watch *watch)
{
    vb_watch_open();
    add(watch);
}

void vb_watch_remove(struct vb_watch *watch)
{
    epoll_ctl(poll_set, EPOLL_CTL_DEL, watch->fd, NULL);
}

void vb_watch_arm(struct vb_watch *watch, bool is_armed)
{
    struct epoll_event event = {.events = EPOLLONESHOT | (is_armed ? EPOLLIN : 0),
                                .data.ptr = watch};
    or_die(epoll_ctl(poll_set, EPOLL_CTL_MOD, watch->fd, &event));
}

static struct vb_timer *timer_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_timer, link);
}

// Setting the clock also makes it unreadable again.
static void set_alarm_clock(void)
{
    int64_t deadline = vb_list_is_empty(&timers) ? 0 : timer_of(timers.next)->deadline;
    struct itimerspec when = {.it_value = vb_timespec(deadline)};
    timerfd_settime(alarm_clock.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

void vb_timer_cancel(struct vb_timer *timer)
{
    if (vb_timer_is_set(timer))
        vb_list_remove(&timer->link);
    timer->deadline = 0;
}

void vb_timer_set(struct vb_timer *timer, int64_t nanoseconds_from_now)
{
    vb_watch_open();
    vb_timer_cancel(timer);
    timer->deadline = vb_now() + nanoseconds_from_now;
    struct vb_list *before = timers.previous;
    while (before != &timers && timer_of(before)->deadline > timer->deadline)
        before = before->previous;
    vb_list_prepend(before, &timer->link);
    if (before == &timers)
        set_alarm_clock();
}

static void fire_timers(VB_UNUSED struct vb_watch *watch)
{
    int64_t now = vb_now();
    while (!vb_list_is_empty(&timers) && timer_of(timers.next)->deadline <= now) {
        struct vb_timer *timer = timer_of(timers.next);
        vb_timer_cancel(timer);
        timer->expired(timer);
    }
    set_alarm_clock();
}

bool vb_watch_serve(void)
{
    // One event at a time, since a callback may remove another watch; and not for ever, since one
    // descriptor may stay busy.
    int served = 0;
    struct epoll_event event;
    for (; served < 16 && epoll_wait(poll_set, &event, 1, 0) == 1; served++) {
        struct vb_watch *watch = event.data.ptr;
        watch->ready(watch);
    }
    // An event uses up a wake-up that was asked for, and the progress thread may not have seen it.
    if (served > 0)
        vb_watch_note_work();
    return served > 0;
}

bool vb_watch_is_due(void)
{
    return poll(&(struct pollfd){.fd = poll_set, .events = POLLIN}, 1, 0) == 1;
}

void vb_watch_wake(void)
{
    vb_watch_open();
    atomic_store(&vb_watch_is_idle, false);
    eventfd_write(thread_wake_fd, 1);
    if (atomic_load(&poller_sleeps))
        vb_watch_wake_poller();
}

// Waits for the eventfd, and with a count of 2 for the poll set too.
static enum vb_woken wait_for(int event_fd, nfds_t count, int64_t nanoseconds)
{
    struct pollfd fds[] = {{.fd = event_fd, .events = POLLIN}, {.fd = poll_set, .events = POLLIN}};
    struct timespec limit = vb_timespec(nanoseconds);
    ppoll(fds, count, nanoseconds < 0 ? NULL : &limit, NULL);
    eventfd_t events;
    if (fds[0].revents)
        eventfd_read(event_fd, &events);
    return fds[1].revents   ? VB_WOKEN_BY_EVENT
           : fds[0].revents ? VB_WOKEN_BY_CALL
                            : VB_WOKEN_BY_TIME;
}

enum vb_woken vb_watch_sleep(int64_t nanoseconds)
{
    return wait_for(thread_wake_fd, 2, nanoseconds);
}

enum vb_woken vb_watch_nap(int64_t nanoseconds)
{
    return wait_for(thread_wake_fd, 1, nanoseconds);
}

enum vb_woken vb_watch_sleep_as_poller(int64_t nanoseconds)
{
    atomic_store(&poller_sleeps, true);
    enum vb_woken woken = wait_for(poller_wake_fd, 2, nanoseconds);
    atomic_store(&poller_sleeps, false);
    return woken;
}

void vb_watch_wake_poller(void)
{
    eventfd_write(poller_wake_fd, 1);
}
