// The general way of every put, get and accumulate. The short way is in osc/short.h.
#pragma once

#include "osc/rma.h"

struct vb_rma_buffer {
    const void *address;
    int64_t count;
    struct vb_type *type; // NULL if the call has no such buffer.
};

struct vb_rma_call {
    uint8_t op;
    struct vb_rma_buffer origin; // What is sent.
    struct vb_rma_buffer result; // What comes back, in a get too.
    const void *compare;
    struct {
        int rank;
        int64_t displacement, count;
        struct vb_type *type;
    } target;
};

// `request` is NULL for the calls that give none.
int vb_rma_start(struct vb_win *win, const struct vb_rma_call *call, struct vb_request **request);

// For osc/lockfree.h, which has checked the arguments, the epoch and the lease. Returns how many
// bytes it accessed, or 0 for a call that must go to vb_rma_start().
int64_t vb_rma_try_mapped(struct vb_target *target, const struct vb_rma_call *call);
