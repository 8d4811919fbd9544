// A checked access on its way to the target, and the ways there.
#pragma once

#include "osc/access.h"
#include "osc/operation.h"

// Up to here, copying through the library's registered buffers beats finding a registration.
#define VB_OSC_COPY_LIMIT (4 * VB_KIB)

struct vb_rma {
    struct vb_win *win;
    int rank;
    uint8_t op, element;
    bool sends, fetches;
    const void *compare;

    // An accumulate may go in parts, each of which moves all three on. `remote` holds the addresses
    // that the target's own process uses.
    struct vb_cursor origin, result, remote;
    struct vb_type *result_type;

    bool in_one_region; // Always, unless the window is dynamic.
    bool pinned;        // `key` covers all of it.
    struct vb_rdma_key key;

    struct vb_operation *operation; // Held; NULL while nothing is left unfinished.
};

struct vb_operation *vb_rma_operation(struct vb_rma *rma);

static inline bool vb_rma_accumulates(const struct vb_rma *rma)
{
    return rma->op != VB_OP_PUT && rma->op != VB_OP_GET;
}

// The cursor of a put's or a get's own buffer.
static inline struct vb_cursor *vb_rma_local(struct vb_rma *rma)
{
    return rma->sends ? &rma->origin : &rma->result;
}

// Any access, to a target that is mapped or is ourselves.
void vb_rma_mapped(struct vb_rma *rma, int64_t bytes);

// Any access, to any other target.
void vb_rma_by_am(struct vb_rma *rma, int64_t bytes);

// Puts and gets. After false, the cursors are where they were.
bool vb_rma_by_cma(struct vb_rma *rma, int64_t bytes);
void vb_rma_by_rdma(struct vb_rma *rma, int64_t bytes);

// Accumulates of 64-bit integers, in a window with `nic_atomics`.
int vb_rma_by_atomics(struct vb_rma *rma, int64_t bytes);

// Accumulates of whatever the adapters do not own.
void vb_rma_by_processor(struct vb_rma *rma, int64_t bytes);

// False, having done nothing, unless the call is valid and one work request does it.
bool vb_try_short_access(struct vb_win *win, const struct vb_rma_call *call);

// Those work requests. An addition must be the only operation under way; `old` may be NULL.
void vb_operation_copy(struct vb_operation *operation, const struct vb_rdma_target *remote,
                       struct iovec local, bool writes);
void vb_operation_add(struct vb_operation *operation, const struct vb_rdma_target *word,
                      const void *operand, void *old);
