// What the checker keeps for a window. All of this needs all locks.
#pragma once

#include "checker/access_set.h"
#include "osc/window.h"

// What an origin may have open at a target. A fetch is complete there once it is at the origin.
enum vb_open_kind { VB_OPEN_FETCH, VB_OPEN_UPDATE, VB_OPEN_LOCK, VB_OPEN_KINDS };

// A call that synchronises, with its number among those of its kind.
struct vb_sync_call {
    const struct vb_site *site; // NULL if there is none.
    int assertions;
    int64_t number;
};

// A rank that this one accesses, or is accessed by.
struct vb_window_partner {
    struct vb_checked_window *window;
    int rank, id;

    // As our target.
    struct vb_bytes log;          // See checker/window_log.h.
    struct vb_list unsent, busy;  // In those lists while it has a log; and one of the next two.
    struct vb_list pending;       // Our accesses that are not complete here.
    unsigned told_open;           // A bit for each enum vb_open_kind.
    int64_t told_update;          // After which fence we last said that we update it.
    int64_t starts;               // Ours that named it.
    const struct vb_site *waiter; // Our MPI_Win_start, while that waits for its post.
    struct vb_sync_call nocheck_post;

    // As an origin.
    struct vb_list open[VB_OPEN_KINDS];
    int64_t posts; // Ours that named it.
};

struct vb_checked_window {
    struct vb_win *win;
    uint64_t context;
    struct vb_rank_table partners;

    // As an origin.
    struct vb_list busy_partners;
    struct vb_sync_call lock_all;
    const struct vb_site *latest_access;
    bool polls; // It has called MPI_Win_sync or a fetching accumulate.

    // As a target.
    struct vb_access_set accesses;
    struct vb_list until_epoch_ends; // Those of them that our own fence or wait completes.

    // checker/assertions.c's.
    int64_t fence_count;
    struct vb_sync_call fences[2]; // The latest and the next, by their numbers' lowest bit.
    struct vb_sync_call neighbours_fence, post;
    bool follows_fence;    // No other call has synchronised since.
    int64_t latest_update; // The fence after which an origin last updated us.
    uint64_t checksum;     // Of our memory, after the latest fence.
    bool has_checksum, has_changed;

    // checker/window_memory.c's.
    struct vb_list exposures;
    struct vb_run allocation; // As given to vb_allocation_add(), or empty.
    bool shares_memory;       // With another window.
};

// These two make it on first use. A peer's log may come before our own MPI_Win_create returns.
struct vb_checked_window *vb_checked_window_of(struct vb_win *win);
struct vb_window_partner *vb_window_partner_of(struct vb_checked_window *window, int rank);

// Once its lists are empty. `win` may be gone.
void vb_checked_window_free(struct vb_checked_window *window);
