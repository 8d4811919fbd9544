// Waiting. A wait spins, then yields unless other work wants the core, then sleeps without its
// locks. Of several threads only one, the poller, goes on to yield: see util/sleep.h.
#pragma once

#include "core/request.h"
#include "p2p/awaited.h"
#include "p2p/progress.h"

struct vb_waiter {
    // Optional: the peer it depends on, or &vb_any_peer. It is probed, and named in hang reports.
    struct vb_peer *peer;
    // For a condition on words in shared memory, which change without a packet: the waiter counts
    // itself in this shared word while it sleeps. A writer that finds the word above 0 after its
    // store calls vb_shm_wake_peer() on those who may wait. It needs no fence: sleeps have limits.
    _Atomic uint32_t *sleepers;
    // Optional: the one request that it waits for, so that others do not end its sleep.
    const struct vb_request *request;
    // Optional, as in struct vb_blocked_call.
    vb_explainer *explain;
    const void *subject;
    vb_endpoint_set also; // Further endpoints that it depends on.

    uint32_t idle_rounds;
    uint32_t first_rearming;
    uint8_t busy_rounds;
    bool awaits_data; // Optional: it needs no partner to come.
    bool is_slow;     // Its end has something to undo.
    bool counted, is_long;
};

static inline vb_endpoint_set vb_endpoints_of(const struct vb_request *request)
{
    return request->kind->spans_endpoints ? vb_endpoints_in_use() : vb_bit_of(request->endpoint);
}

void vb_wait_step(struct vb_endpoint *endpoint, struct vb_waiter *waiter);

VB_COLD void vb_wait_end_slowly(const struct vb_waiter *waiter);

static inline bool vb_wait_end(struct vb_waiter *waiter)
{
    if (vb_unlikely(waiter->is_slow))
        vb_wait_end_slowly(waiter);
    vb_end_burst();
    return false;
}

// VB_WAIT_UNTIL(endpoint, done); or VB_WAIT_UNTIL(endpoint, flag == turn, .sleepers = &word);
#define VB_WAIT_UNTIL(endpoint, condition, ...)                                                    \
    for (struct vb_waiter vb_waiter = {.idle_rounds = 0, __VA_ARGS__};                             \
         !(condition) || vb_wait_end(&vb_waiter);)                                                 \
    vb_wait_step(endpoint, &vb_waiter)

// With all locks, for a condition on the whole process.
#define VB_WAIT_EVERYWHERE_UNTIL(condition)                                                        \
    VB_WAIT_UNTIL(&vb_main_endpoint, condition, .also = VB_ALL_ENDPOINTS)

// One round for a call that the user may be spinning on, such as MPI_Test: also lets other ranks
// and threads run where they need this processor or the lock. `peer` is as a waiter's.
void vb_progress_or_yield(struct vb_endpoint *endpoint, struct vb_peer *peer);

// How often a hot path may look at a word in shared memory before it turns to VB_WAIT_UNTIL: 0
// where ranks outnumber processors, and while waits are watched.
VB_EXTERN _Atomic int vb_spin_limit;

void vb_wait_start(void);

enum vb_idle_event {
    VB_IDLE_BEGINS,  // A round in which nothing happened, after one in which something did.
    VB_IDLE_GOES_ON, // A further one, or the end of a yield or a sleep.
    VB_WAIT_ENDS,    // One that had such rounds.
};

// For statistics: `watcher` hears of those from now on. `waiter` is NULL in a test.
typedef void vb_idle_watcher(enum vb_idle_event event, const struct vb_waiter *waiter);
void vb_wait_watch(vb_idle_watcher *watcher);
