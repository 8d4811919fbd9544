// Making progress, and waiting. Everything here needs the library's lock.
#pragma once

#include "ib/ib.h"
#include "p2p/progress_thread.h"
#include "transport/peer.h"
#include "util/watch.h"
#include <stdatomic.h>

// One round over the transports, backlogs and tasks. True if anything happened. Not from within a
// packet's receiver, a task or a continuation.
bool vb_progress(void);

// One round for a call that the user may be spinning on, such as MPI_Test: also lets other ranks
// and threads run where they need this processor or the lock.
// `peer`, which may be NULL, is as a waiter's.
void vb_progress_for(struct vb_peer *peer);

static inline void vb_progress_or_yield(void)
{
    vb_progress_for(NULL);
}

// Work that is polled in each round until it is removed, also by the helper thread while the
// application computes. `poll` returns true if it advanced, and may remove its own task.
struct vb_task {
    struct vb_list link;
    bool (*poll)(struct vb_task *task);
};

void vb_task_add(struct vb_task *task);
void vb_task_remove(struct vb_task *task);

// The helper thread must not call the user's code. A task that needs to leaves an errand, which the
// next application thread to make progress runs, once. `run` may release the lock.
struct vb_deferred_call {
    struct vb_list link;
    void (*run)(struct vb_deferred_call *deferred);
};

void vb_defer(struct vb_deferred_call *deferred);

static inline bool vb_on_progress_thread(void)
{
    return vb_progress_thread.holds_lock;
}

// A wait spins, then yields unless other work wants the core, then sleeps without the lock.
struct vb_waiter {
    // Optional: the peer it depends on, which is then probed and named in hang reports.
    struct vb_peer *peer;
    // For a condition on words in shared memory, which change without a packet: the waiter counts
    // itself in this shared word while it sleeps. A writer that finds the word above 0 after its
    // store calls vb_wake_peer() on those who may wait. It needs no fence: sleeps have time limits.
    _Atomic uint32_t *sleepers;

    uint32_t idle_rounds;
    bool counted;
    int64_t idle_since, rested_at, next_probe;
};

// A waiter's `peer` if any could end the wait.
VB_EXTERN struct vb_peer vb_any_peer;

// For hang reports: the MPI call (core/call.h) of the thread that last went to sleep, or 0.
VB_EXTERN int vb_sleeping_call;

void vb_wait_step(struct vb_waiter *waiter);
void vb_wake_peer(struct vb_peer *peer);

static inline bool vb_wait_end(struct vb_waiter *waiter)
{
    if (vb_unlikely(waiter->counted))
        atomic_fetch_sub(waiter->sleepers, 1);
    vb_ib_end_burst();
    return false;
}

// VB_WAIT_UNTIL(done); or VB_WAIT_UNTIL(flag == turn || peer->failure, .sleepers = &word);
#define VB_WAIT_UNTIL(condition, ...)                                                              \
    for (struct vb_waiter vb_waiter = {.idle_rounds = 0, __VA_ARGS__};                             \
         !(condition) || vb_wait_end(&vb_waiter);)                                                 \
    vb_wait_step(&vb_waiter)

// How often a hot path may look at a word in shared memory before it turns to VB_WAIT_UNTIL: 0
// where ranks outnumber processors.
VB_EXTERN int vb_spin_limit;

// Within src/p2p.
void vb_wait_start(void);
bool vb_has_tasks(void);
void vb_transports_arm(enum vb_wake wake); // Poll again before sleeping.
