// What is under way to a target, by RDMA or by active messages.
#pragma once

#include "core/request.h"
#include "osc/target.h"
#include "p2p/rdma_copy.h"

// With this many unfinished to one target, the next waits, so that an epoch takes bounded memory.
#define VB_OPERATIONS_MAX 1024

enum vb_operation_kind {
    VB_OPERATION_ANY,
    VB_OPERATION_PUT,    // Nothing but RDMA writes.
    VB_OPERATION_ATOMIC, // One accumulate by the adapter.
};

// The work of one call. It finishes once its maker has released it and all its parts are done.
struct vb_operation {
    struct vb_list link;
    struct vb_target *target;
    uint64_t serial;
    bool held, refused;
    uint8_t kind; // enum vb_operation_kind
    struct vb_rdma_completion completion;
    int64_t replies; // That are yet to come.
    int64_t queued;  // Puts that are yet to leave the origin's buffer.
    uint64_t stored; // The source of a write to one of the target's sync fields.

    struct vb_cursor result; // Where replies go, and what `staging` is unpacked to.

    // Each is empty, or is given up or completed at the end.
    uint64_t id; // By which replies name it.
    struct vb_type *retained;
    void *staging;
    int64_t staged; // Its size.
    struct vb_request *request;
    struct vb_rdma_pins pins;
};

// A new operation is held.
struct vb_operation *vb_operation_new(struct vb_target *target);
void vb_operation_release(struct vb_operation *operation);

// For when one of its parts has finished.
void vb_operation_retire_if_done(struct vb_operation *operation);

// For one that is held: waits until at most `left` of its parts are unfinished.
void vb_operation_await(struct vb_operation *operation, uint64_t left);

// Waits for all its parts and releases it. Returns its own outcome: what other accesses met is left
// for the call that completes them.
int vb_operation_finish(struct vb_operation *operation);

// For a request that completes with the operation.
struct vb_request *vb_operation_request(struct vb_operation *operation);

// Waits until at most `left` of the operations so far are unfinished.
void vb_target_await(struct vb_target *target, uint64_t left);

// The target's failure, or else its refusal of an access.
int vb_target_outcome(const struct vb_target *target, bool refused);

// Stops expecting replies from that peer, in all windows.
void vb_operations_handle_failure(struct vb_peer *peer);

// How many operations there have been since the oldest that is unfinished, counting that.
static inline uint64_t vb_target_backlog(const struct vb_target *target)
{
    if (vb_list_is_empty(&target->operations))
        return 0;
    return target->serials + 1 -
           VB_CONTAINER(target->operations.next, struct vb_operation, link)->serial;
}

static VB_ALWAYS_INLINE bool vb_target_is_idle(const struct vb_target *target)
{
    return !target->shortcut.fetches.pending && vb_list_is_empty(&target->operations);
}
