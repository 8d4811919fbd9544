#include "osc/dynamic.h"
#include "osc/am_origin.h"
#include "osc/rma.h"
#include "osc/sync.h"
#include <inttypes.h>

static int check_flavor(const struct vb_win *win)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return MPI_SUCCESS;
    return vb_fail(MPI_ERR_RMA_FLAVOR, "this window has fixed memory. Make one with "
                                       "MPI_Win_create_dynamic to attach and detach.");
}

// False if the count would fall below 0.
static bool count_empty(struct vb_win *win, const void *base, int change)
{
    struct vb_key key = vb_key((uintptr_t)base);
    intptr_t count = (intptr_t)vb_map_remove(&win->attached_empty, key) + change;
    if (count > 0)
        vb_map_put(&win->attached_empty, key, (void *)count);
    return count >= 0;
}

int vb_win_attach(struct vb_win *win, void *base, int64_t size)
{
    int error = check_flavor(win);
    if (error)
        return error;
    struct vb_attachment attachment = {.start = (uintptr_t)base, .end = (uintptr_t)base + size};
    if (size == 0) {
        count_empty(win, base, 1);
        return MPI_SUCCESS;
    }
    if (!base || attachment.end < attachment.start)
        return vb_fail(MPI_ERR_RMA_ATTACH, "%" PRId64 " bytes at %p are no memory.", size, base);
    const struct vb_attachment *other =
        vb_attachments_overlapping(&win->attached, attachment.start, attachment.end);
    if (other)
        return vb_fail(MPI_ERR_RMA_ATTACH,
                       "%" PRId64 " bytes at %p overlap the %" PRIu64 " attached at %#" PRIx64
                       ". Detach those first.",
                       size, base, other->end - other->start, other->start);
    if (win->sync_route != VB_SYNC_MAPPED)
        attachment.region = vb_win_pin(base, size);
    vb_region_lend(attachment.region, VB_REGION_IF_WATCHED);
    if ((attachment.pinned = attachment.region != NULL))
        attachment.key = attachment.region->key;
    vb_attachments_add(&win->attached, &attachment);
    return MPI_SUCCESS;
}

int vb_win_detach(struct vb_win *win, const void *base)
{
    int error = check_flavor(win);
    if (error)
        return error;
    struct vb_attachment *attachment = vb_attachments_holding(&win->attached, (uintptr_t)base);
    if (attachment && attachment->start == (uintptr_t)base) {
        atomic_fetch_add(&win->targets[win->rank].sync->fields[VB_SYNC_VERSION], 1);
        vb_attachments_remove(&win->attached, attachment);
    } else if (!count_empty(win, base, -1)) {
        return vb_fail(MPI_ERR_RMA_ATTACH,
                       "nothing is attached at %p. Pass the address that MPI_Win_attach was given.",
                       base);
    }
    return MPI_SUCCESS;
}

// A stale key would kill the queue pair, and any message may have told the user of a new region at
// an old address. So every access looks at the version.
static int forget_if_stale(struct vb_win *win, int rank)
{
    struct vb_pending *pending = vb_pending_to(win, rank);
    if (!pending->attached.root)
        return MPI_SUCCESS;
    uint64_t version = 0;
    int error = vb_sync_read(win, rank, VB_SYNC_VERSION, 1, &version);
    if (version != pending->version)
        vb_attachments_clear(&pending->attached);
    return error;
}

static int learn(struct vb_pending *pending, uint64_t address, struct vb_attachment *found)
{
    struct vb_am_region region = {0};
    int error = vb_operation_finish(vb_am_ask_for_segment(pending, address, &region));
    *found = region.attachment;
    if (region.version > pending->version) {
        vb_attachments_clear(&pending->attached);
        pending->version = region.version;
    }
    // Another thread may have learnt the same meanwhile, or something newer.
    if (found->end && region.version == pending->version &&
        !vb_attachments_holding(&pending->attached, address))
        vb_attachments_add(&pending->attached, found);
    return error;
}

int vb_dynamic_find(struct vb_win *win, int rank, uint64_t address, struct vb_attachment *found)
{
    struct vb_pending *pending = rank == win->rank ? NULL : vb_pending_to(win, rank);
    const struct vb_attachment *known =
        vb_attachments_holding(pending ? &pending->attached : &win->attached, address);
    *found = known ? *known : (struct vb_attachment){0};
    int error = known || !pending ? MPI_SUCCESS : learn(pending, address, found);
    if (error || found->end)
        return error;
    return vb_fail(MPI_ERR_RMA_RANGE,
                   "rank %d has attached no memory at %#" PRIx64 ". A dynamic window's "
                   "displacement is an address from MPI_Get_address at the target.",
                   rank, address);
}

static int check_each_block(const struct vb_rma *rma)
{
    struct vb_attachment region = {0};
    for (struct vb_cursor remote = rma->remote; vb_cursor_remaining(&remote) > 0;) {
        struct iovec block = vb_cursor_next(&remote, INT64_MAX);
        uint64_t start = (uintptr_t)block.iov_base;
        for (uint64_t at = start; at - start < block.iov_len; at = region.end) {
            if (at >= region.start && at < region.end)
                continue;
            int error = vb_dynamic_find(rma->win, rma->rank, at, &region);
            if (error)
                return error;
        }
    }
    return MPI_SUCCESS;
}

int vb_dynamic_locate(struct vb_rma *rma, int64_t address)
{
    struct vb_win *win = rma->win;
    rma->remote.base = vb_displace(rma->remote.base, address);
    struct vb_span span = vb_cursor_span(&rma->remote);
    uint64_t start = (uintptr_t)vb_displace(rma->remote.base, span.offset);
    struct vb_attachment region;
    int error = rma->rank == win->rank ? MPI_SUCCESS : forget_if_stale(win, rma->rank);
    if (error || (error = vb_dynamic_find(win, rma->rank, start, &region)))
        return error;
    rma->in_one_region = (uint64_t)span.bytes <= region.end - start;
    rma->pinned = rma->in_one_region && region.pinned;
    rma->key = region.key;
    return rma->in_one_region ? MPI_SUCCESS : check_each_block(rma);
}
