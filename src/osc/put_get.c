// Puts and gets that leave the target's processor out of it: by RDMA, or by cross-memory attach.
#include "osc/rma.h"
#include "p2p/wait.h"
#include "shm/cma.h"
#include "util/memory.h"

#define LIST_LENGTH 128

// From here, a transfer is worth striping over rails.
#define STRIPE_LIMIT (128 * VB_KIB)
// Bounds the memory that one call's queued work requests take.
#define BATCH_BLOCKS 1024
// With more than this in packed copies for one target, the next waits.
#define MOST_STAGED (4 * VB_MIB)

static uint64_t cma_bytes, written_bytes, read_bytes;
VB_COUNTER(cma_bytes, "osc_cma_bytes", VB_BYTES, "Bytes put and got by cross-memory attach.");
VB_COUNTER(written_bytes, "osc_rdma_write_bytes", VB_BYTES, "Bytes put by RDMA write.");
VB_COUNTER(read_bytes, "osc_rdma_read_bytes", VB_BYTES, "Bytes got by RDMA read.");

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

bool vb_rma_by_cma(struct vb_rma *rma, int64_t bytes)
{
    struct vb_peer *peer = vb_win_peer(rma->win, rma->rank);
    if (!vb_cma_works(peer))
        return false;
    struct vb_cursor local = *vb_rma_local(rma), remote = rma->remote;
    // The kernel cuts a copy short just under 2 GiB.
    for (int64_t left = bytes, copied; left > 0; left -= copied)
        if (!(copied = copy_some(peer, rma->sends, &local, &remote, vb_min(left, VB_GIB))))
            return false;

    cma_bytes += bytes;
    return true;
}

// Swaps a buffer of small blocks for a packed copy, if there is memory for one.
static void stage(struct vb_operation *operation, struct vb_cursor *local, bool writes)
{
    struct vb_pending *pending = operation->pending;
    VB_WAIT_UNTIL(&vb_main_endpoint, pending->staged <= MOST_STAGED, .peer = pending->peer);
    if (!(operation->staging = malloc(local->size)))
        return;
    pending->staged += operation->staged = local->size;
    if (writes)
        vb_cursor_pack(local, operation->staging, local->size);
    else
        operation->result = *local;
    vb_cursor_init_bytes(local, operation->staging, local->size);
}

static void prepare(struct vb_operation *operation, struct vb_cursor *local, bool writes)
{
    size_t striped = local->size >= STRIPE_LIMIT ? local->size : 0;
    if (!vb_rdma_pays(local))
        stage(operation, local, writes);
    else if (local->size > VB_OSC_COPY_LIMIT)
        vb_rdma_pin(&operation->pins, local, writes ? VB_ACCESS_LOCAL_READ : VB_ACCESS_LOCAL_WRITE,
                    vb_rdma_rails_for(operation->pending->peer, striped));
}

// How many of the next bytes are either all pinned or all to be copied. A further piece is pinned
// while the last one moves.
static int64_t next_stretch(struct vb_rdma_pins *pins, const struct vb_cursor *local)
{
    if (pins->count > 0 && local->position == pins->bytes)
        vb_rdma_pin_more(pins, local);
    return (local->position < pins->bytes ? pins->bytes : local->size) - local->position;
}

void vb_rma_by_rdma(struct vb_rma *rma, int64_t bytes)
{
    struct vb_operation *operation = vb_rma_operation(rma);
    struct vb_cursor local = *vb_rma_local(rma);
    local.size = bytes;
    prepare(operation, &local, rma->sends);
    struct vb_rdma_copy copy = {.peer = operation->pending->peer,
                                .is_write = rma->sends,
                                .flags = bytes >= STRIPE_LIMIT ? VB_RDMA_UNORDERED : 0,
                                .local = &local,
                                .pins = &operation->pins,
                                .remote = &rma->remote,
                                .extents = &(struct vb_rdma_extent){.key = rma->key},
                                .extent_count = 1};
    int64_t block = vb_min(vb_cursor_block_size(&local), vb_cursor_block_size(&rma->remote));
    int64_t batch = bytes / BATCH_BLOCKS < block ? bytes : BATCH_BLOCKS * block;
    while (local.position < bytes) {
        vb_operation_await(operation, BATCH_BLOCKS);
        vb_rdma_copy(&copy, vb_min(batch, next_stretch(&operation->pins, &local)),
                     &operation->completion);
        operation->pending->written |= rma->sends;
    }
    *(rma->sends ? &written_bytes : &read_bytes) += bytes;
}

void vb_operation_copy(struct vb_operation *operation, const struct vb_rdma_target *remote,
                       struct iovec local, bool writes)
{
    struct vb_rdma_blocks blocks = {&local, 1, NULL};
    (writes ? vb_rdma_write : vb_rdma_read)(remote, &blocks, 0, &operation->completion);
    operation->pending->written |= writes;
    *(writes ? &written_bytes : &read_bytes) += local.iov_len;
}
