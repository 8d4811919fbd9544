// Puts and gets that leave the target's processor out of it: by RDMA, or by cross-memory attach.
#include "osc/rma.h"
#include "p2p/wait.h"
#include "shm/cma.h"
#include "util/memory.h"

#define LIST_LENGTH 128

// Each block at the target costs a work request or a pinned page, so many small ones are cheaper
// packed and left to the target's processor.
#define FEW_BLOCKS 16
// Up to here, copying through the library's registered buffers beats finding a registration.
#define COPY_LIMIT (4 * VB_KIB)
// From here, a transfer is worth striping over rails.
#define STRIPE_LIMIT (128 * VB_KIB)
// Bounds the memory that one call's queued work requests take.
#define BATCH_BLOCKS 1024
// With more than this in packed copies for one target, the next waits.
#define MOST_STAGED (4 * VB_MIB)

VB_ENDPOINT_COUNTER(cma_bytes, "osc_cma_bytes", VB_BYTES,
                    "Bytes put and got by cross-memory attach.");

uint64_t vb_osc_written_bytes, vb_osc_read_bytes;
VB_COUNTER(vb_osc_written_bytes, "osc_rdma_write_bytes", VB_BYTES, "Bytes put by RDMA write.");
VB_COUNTER(vb_osc_read_bytes, "osc_rdma_read_bytes", VB_BYTES, "Bytes got by RDMA read.");

// Copies as much as two lists hold. Returns how many bytes, or 0 if the kernel refuses.
static int64_t copy_some(struct vb_peer *peer, bool writes, struct vb_cursor *local,
                         struct vb_cursor *remote, int64_t bytes)
{
    struct iovec ours[LIST_LENGTH], theirs[LIST_LENGTH];
    int64_t start = local->position;
    int their_count = vb_cursor_list(remote, theirs, LIST_LENGTH, bytes);
    int our_count = vb_cursor_list(local, ours, LIST_LENGTH, remote->position - start);
    if (local->position < remote->position) {
        vb_cursor_seek(remote, start);
        their_count = vb_cursor_list(remote, theirs, LIST_LENGTH, local->position - start);
    }
    bool copied = (writes ? vb_cma_write : vb_cma_read)(peer, ours, our_count, theirs, their_count);
    return copied ? local->position - start : 0;
}

static bool by_cma(const struct vb_rma *rma, struct vb_cursor local)
{
    struct vb_peer *peer = rma->target->peer;
    if (!vb_peer_shares_memory(peer) || local.memory || !rma->memory.is_host_memory ||
        !vb_cma_works(peer))
        return false;
    struct vb_cursor remote = rma->remote;
    for (int64_t left; (left = vb_cursor_remaining(&local)) > 0;)
        if (!copy_some(peer, !rma->fetches, &local, &remote, vb_min(left, VB_CMA_MAX)))
            return false;
    cma_bytes[peer->endpoint->index].value += local.size;
    return true;
}

// Swaps a buffer for a packed copy in the host's memory, if there is memory for one.
static void stage(struct vb_operation *operation, struct vb_cursor *local, bool writes)
{
    struct vb_target *target = operation->target;
    VB_WAIT_UNTIL(target->win->endpoint, target->staged <= MOST_STAGED, .peer = target->peer,
                  .awaits_data = true);
    if (!(operation->staging = malloc(local->size)))
        return;
    target->staged += operation->staged = local->size;
    if (writes)
        vb_cursor_pack(local, operation->staging, local->size);
    else
        operation->result = *local;
    vb_cursor_init_bytes(local, operation->staging, local->size);
}

// The processor copies whatever is not pinned, so memory of another kind is pinned whole, or
// staged.
static bool prepare(struct vb_operation *operation, struct vb_cursor *local, bool writes)
{
    struct vb_rdma_pins *pins = &operation->pins;
    size_t striped = local->size >= STRIPE_LIMIT ? local->size : 0;
    bool pays = vb_rdma_pays(local);
    if (pays && (local->memory ? local->memory->can_be_registered : local->size > COPY_LIMIT))
        vb_rdma_pin(pins, local, writes ? VB_ACCESS_LOCAL_READ : VB_ACCESS_LOCAL_WRITE,
                    vb_rdma_rails_for(operation->target->peer, striped));
    while (local->memory && pins->count > 0 && pins->bytes < local->size)
        if (!vb_rdma_pin_more(pins, local))
            vb_rdma_unpin(pins);
    if (!pays || (local->memory && pins->count == 0))
        stage(operation, local, writes);
    return !local->memory || pins->count > 0;
}

// How many of the next bytes are either all pinned or all to be copied. A further piece is pinned
// while the last one moves.
static int64_t next_length(struct vb_rdma_pins *pins, const struct vb_cursor *local)
{
    if (pins->count > 0 && local->position == pins->bytes)
        vb_rdma_pin_more(pins, local);
    return (local->position < pins->bytes ? pins->bytes : local->size) - local->position;
}

// Other rails keep no order with the first, so the flush that a fence left out is due now.
static void order_before_striping(struct vb_target *target)
{
    struct vb_operation *operation = vb_operation_new(target);
    vb_rdma_flush(target->peer, &operation->completion);
    vb_operation_finish(operation);
    target->overtakable = false;
}

static bool by_rdma(struct vb_rma *rma, struct vb_cursor local)
{
    // The target may have an adapter that we lack.
    if (!rma->memory.pinned || !vb_transports.rdma ||
        !prepare(vb_rma_operation(rma), &local, !rma->fetches))
        return false;
    if (local.size >= STRIPE_LIMIT && rma->target->overtakable)
        order_before_striping(rma->target);
    struct vb_operation *operation = rma->operation;
    operation->kind = rma->fetches ? VB_OPERATION_ANY : VB_OPERATION_PUT;
    struct vb_rdma_copy copy = {.peer = rma->target->peer,
                                .is_write = !rma->fetches,
                                .flags = local.size >= STRIPE_LIMIT ? VB_RDMA_UNORDERED : 0,
                                .local = &local,
                                .pins = &operation->pins,
                                .remote = &rma->remote,
                                .extents = &(struct vb_rdma_extent){.key = rma->memory.key},
                                .extent_count = 1};
    int64_t block = vb_min(vb_cursor_block_size(&local), vb_cursor_block_size(&rma->remote));
    int64_t batch = local.size / BATCH_BLOCKS < block ? local.size : BATCH_BLOCKS * block;
    while (local.position < local.size) {
        vb_operation_await(operation, BATCH_BLOCKS);
        int64_t bytes = vb_min(batch, next_length(&operation->pins, &local));
        vb_rdma_copy(&copy, bytes, &operation->completion);
        vb_target_note_rdma(rma->target, bytes, copy.is_write);
    }
    return true;
}

bool vb_rma_put_get(struct vb_rma *rma, int64_t bytes)
{
    if (!vb_rdma_pays(&rma->remote) && bytes > FEW_BLOCKS * vb_cursor_block_size(&rma->remote))
        return false;
    struct vb_cursor local = rma->fetches ? rma->result : rma->origin;
    local.size = bytes;
    return by_cma(rma, local) || by_rdma(rma, local);
}
