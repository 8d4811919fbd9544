// The process's one poll set: descriptors and timers that need attention now and then. The progress
// thread sleeps on it, and so does a blocked call. Callbacks run under all locks, on either thread,
// and must not block. Adding, removing and setting need the process's lock.
#pragma once

#include "util/list.h"
#include "util/lock.h"

struct vb_watch {
    int fd; // Non-blocking. Level-triggered: `ready` runs until it has drained it.
    void (*ready)(struct vb_watch *watch);
};

void vb_watch_add(struct vb_watch *watch);
void vb_watch_remove(struct vb_watch *watch);

// Has `ready` run at most once more from now on, or never, until the next such call.
void vb_watch_arm(struct vb_watch *watch, bool is_armed);

// Fires once. Zeroed but for `expired`, a timer is not set.
struct vb_timer {
    void (*expired)(struct vb_timer *timer);
    int64_t deadline;
    struct vb_list link;
};

void vb_timer_set(struct vb_timer *timer, int64_t nanoseconds_from_now);
void vb_timer_cancel(struct vb_timer *timer);

static inline bool vb_timer_is_set(const struct vb_timer *timer)
{
    return timer->deadline != 0;
}

// What a sleeping rank asks its transports to wake it for.
enum vb_wake {
    VB_WAKE_NEVER,
    VB_WAKE_URGENT, // Packets whose sender waits for an answer, and errors.
    VB_WAKE_ALWAYS, // Any packet, completion or freed room.
};

// True while the progress thread knows of no unfinished work, and would sleep on unless woken.
VB_EXTERN _Atomic bool vb_watch_is_idle;

// Has some thread make progress soon. It needs no lock.
void vb_watch_wake(void);

// Call on leaving work behind that must go on even if the application makes no further MPI call.
static inline void vb_watch_note_work(void)
{
    if (vb_unlikely(atomic_load_explicit(&vb_watch_is_idle, memory_order_relaxed)))
        vb_watch_wake();
}

// Runs the callbacks that are due. True if there were any.
bool vb_watch_serve(void);

// Whether there would be. It needs no lock.
bool vb_watch_is_due(void);

enum vb_woken { VB_WOKEN_BY_TIME, VB_WOKEN_BY_CALL, VB_WOKEN_BY_EVENT };

// For the progress thread, without the lock. Both end early on a call of vb_watch_wake(), and the
// first also on an event whose callback is due. A negative time is for ever.
enum vb_woken vb_watch_sleep(int64_t nanoseconds);
enum vb_woken vb_watch_nap(int64_t nanoseconds);

// Makes the descriptors. Optional, unless a thread is to sleep before anything is added.
void vb_watch_open(void);

// The same pair for the application's thread that polls: see util/sleep.h.
enum vb_woken vb_watch_sleep_as_poller(int64_t nanoseconds);
void vb_watch_wake_poller(void);
