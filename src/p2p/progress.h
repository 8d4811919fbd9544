// Making progress. Progress may let go of the caller's locks for a moment, and is then true.
#pragma once

#include "core/endpoint.h"

// One round over the transports, backlogs and tasks. True if anything happened. Not from within a
// packet's handler, a task or a continuation.
bool vb_progress(struct vb_endpoint *endpoint);

// A round on each of those endpoints that this thread holds or finds free. vb_progress() does so
// now and then for the endpoints that no thread attends to.
bool vb_progress_on(vb_endpoint_set endpoints);
bool vb_progress_everywhere(void);

// Runs the poll set's callbacks that are due.
bool vb_serve_events(void);

// Whether anything is under way that needs further rounds, even if no urgent packet comes; and
// whether any task is. Both need all locks.
bool vb_has_work(void);
bool vb_has_tasks(void);

// Work that is polled in each round until it is removed, also by the progress thread while the
// application computes. `poll` returns true if it advanced, and may remove its own task.
struct vb_task {
    struct vb_list link;
    bool (*poll)(struct vb_task *task);
};

void vb_task_add(struct vb_endpoint *endpoint, struct vb_task *task);
void vb_task_remove(struct vb_endpoint *endpoint, struct vb_task *task);

// The progress thread must not call the user's code. A task that needs to defers the call, which
// the next application thread to make progress runs, once. `run` may release the lock.
struct vb_deferred_call {
    struct vb_list link;
    void (*run)(struct vb_deferred_call *deferred);
};

void vb_defer(struct vb_endpoint *endpoint, struct vb_deferred_call *deferred);

// What passes between the progress thread and an application thread that makes progress.
VB_EXTERN struct vb_progress_thread {
    _Alignas(VB_CACHE_LINE) bool holds_lock;
    _Atomic bool application_polled;
    uint32_t rearmings;
    _Atomic bool in_long_wait;  // Which wakes the progress thread as it ends.
    _Atomic int served_windows; // Those that can get one-sided requests.
} vb_progress_thread;

// Threads that poll in parallel only read the line.
static inline void vb_note_application_polled(void)
{
    if (!atomic_load_explicit(&vb_progress_thread.application_polled, memory_order_relaxed))
        atomic_store_explicit(&vb_progress_thread.application_polled, true, memory_order_relaxed);
}

static inline bool vb_on_progress_thread(void)
{
    return vb_progress_thread.holds_lock;
}
