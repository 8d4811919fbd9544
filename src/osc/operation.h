// What is under way to one target, by RDMA or by requests to its processor.
#pragma once

#include "core/request.h"
#include "osc/window.h"
#include "p2p/rdma_copy.h"

struct vb_pending {
    struct vb_win *win;
    int rank;
    struct vb_peer *peer;

    struct vb_list operations; // Unfinished ones, oldest first.
    uint64_t serials;          // How many there have been.
    bool written;              // By RDMA, since the last flush.
    int64_t unconfirmed;       // Bytes of requests and replies since the last confirmation.
    int64_t staged;            // Bytes that its operations hold in packed copies.
    bool unanswered;           // The last request asked for no reply.
    bool refused;              // The target refused a request, and no call has reported it yet.

    // For osc/atomics.c: the range and the kinds of the additions that may be unfinished.
    uint64_t atomics_start, atomics_end;
    bool atomics_read, atomics_write;
    bool accumulating; // A thread is at it, and may have let go of the library's lock.

    // For osc/dynamic.c: the regions that we know the target had at that version.
    struct vb_attachments attached;
    uint64_t version;
};

// The work of one call. It finishes once its maker has let go and all its parts are done.
struct vb_operation {
    struct vb_list link;
    struct vb_pending *pending;
    uint64_t serial;
    bool held;
    struct vb_rdma_completion completion;
    int64_t replies; // That are yet to come.
    bool refused;
    uint64_t stored; // The source of a write to one of the target's words.

    struct vb_cursor result; // Where replies go, and what `staging` is unpacked to.

    // Each is empty, or is given up or completed at the end.
    struct vb_type *retained;
    struct vb_rdma_pins pins;
    void *staging;
    int64_t staged; // Its size.
    struct vb_request *request;
};

struct vb_pending *vb_pending_to(struct vb_win *win, int rank);
void vb_pending_free(struct vb_pending *pending);

static inline bool vb_pending_is_idle(const struct vb_pending *pending)
{
    return vb_list_is_empty(&pending->operations) && !pending->written && !pending->unanswered;
}

// Stops expecting replies from a peer that has failed.
void vb_pending_abandon(struct vb_pending *pending);

// Starts what makes earlier operations visible at the target. Then wait for that, or just for
// their buffers to be free, with vb_pending_await().
void vb_pending_flush_writes(struct vb_pending *pending);
void vb_pending_confirm_requests(struct vb_pending *pending);
int vb_pending_await(struct vb_pending *pending);

// Waits if very many operations are unfinished, so that a long epoch takes bounded memory.
void vb_pending_throttle(struct vb_pending *pending);

// A new operation is held.
struct vb_operation *vb_operation_new(struct vb_pending *pending);
void vb_operation_release(struct vb_operation *operation);

// For one that is held: waits until at most `left` of its parts are unfinished.
void vb_operation_await(struct vb_operation *operation, uint64_t left);

// Waits for all its parts and lets go. Returns its own outcome: what other accesses met is left for
// the call that completes them.
int vb_operation_finish(struct vb_operation *operation);

// For a request that completes with the operation.
struct vb_request *vb_operation_request(struct vb_operation *operation);

// For replies. NULL if it has finished.
struct vb_operation *vb_operation_find(const struct vb_pending *pending, uint64_t serial);
void vb_operation_note_reply(struct vb_operation *operation);
