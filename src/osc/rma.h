// A checked access on its way to the target, and the ways there.
#pragma once

#include "dt/op.h"
#include "osc/operation.h"

// Beside the predefined operations' ids.
enum { VB_OP_PUT = 1, VB_OP_GET, VB_OP_COMPARE_SWAP };

#define VB_COMPARE_MAX 16 // The size of the largest integer.

struct vb_rma {
    struct vb_target *target;
    uint8_t op, element;
    char compare[VB_COMPARE_MAX];

    // An accumulate may go in parts, each of which moves all three on. `remote` holds the addresses
    // that the target's own process uses, or offsets while its descriptor is incomplete.
    struct vb_cursor origin, result, remote;
    bool fetches;

    // Only in a dynamic window can it lie in several attachments. It then counts as not pinned.
    bool in_one_attachment;
    struct vb_attachment memory;

    struct vb_operation *operation; // Held; NULL while nothing is left unfinished.
};

static inline struct vb_operation *vb_rma_operation(struct vb_rma *rma)
{
    return rma->operation ? rma->operation : (rma->operation = vb_operation_new(rma->target));
}

static inline bool vb_rma_accumulates(uint8_t op)
{
    return op != VB_OP_PUT && op != VB_OP_GET;
}

static inline bool vb_rma_sends(uint8_t op)
{
    return op != VB_OP_GET && op != VB_OP_NO_OP;
}

// The standard leaves MPI_CHAR out, but programs use it.
static inline bool vb_rma_can_compare(const struct vb_type *type)
{
    uint8_t group = vb_elements[type->element].group;
    return group == VB_GROUP_C_INTEGER || group == VB_GROUP_FORTRAN_INTEGER ||
           group == VB_GROUP_LOGICAL || type->size == 1;
}

// Whether the adapter of a target with that lease may own such elements.
static inline bool vb_rma_needs_lease(uint8_t lease, uint8_t element)
{
    return lease != VB_LEASE_NONE && vb_elements[element].is_word;
}

VB_EXTERN uint64_t vb_osc_written_bytes, vb_osc_read_bytes;

// With the process's lock, which starting the transfer took.
static inline void vb_target_note_rdma(struct vb_target *target, int64_t bytes, bool writes)
{
    target->written |= writes;
    *(writes ? &vb_osc_written_bytes : &vb_osc_read_bytes) += bytes;
}

// osc/put_get.c: by RDMA or cross-memory attach. After false, nothing has changed here.
bool vb_rma_put_get(struct vb_rma *rma, int64_t bytes);

// osc/accumulate.c: by whichever of adapter and processor owns the elements.
int vb_rma_accumulate(struct vb_rma *rma, int64_t bytes);
