#include "osc/dynamic.h"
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
    struct vb_region *region = win->sync_route == VB_SYNC_MAPPED ? NULL : vb_win_pin(base, size);
    vb_region_share(region, VB_REGION_IF_WATCHED);
    if ((attachment.pinned = region != NULL))
        attachment.key = region->key;
    attachment.is_host_memory = !vb_memory_kind_of(base);
    vb_attachments_add(&win->attached, &attachment, region);
    return MPI_SUCCESS;
}

int vb_win_detach(struct vb_win *win, const void *base)
{
    int error = check_flavor(win);
    if (error)
        return error;
    struct vb_attachment *attachment = vb_attachments_holding(&win->attached, (uintptr_t)base);
    if (attachment && attachment->start == (uintptr_t)base) {
        atomic_fetch_add(&win->sync->fields[VB_SYNC_VERSION], 1);
        vb_attachments_remove(&win->attached, attachment);
    } else if (!count_empty(win, base, -1)) {
        return vb_fail(MPI_ERR_RMA_ATTACH,
                       "nothing is attached at %p. Pass the address that MPI_Win_attach was given.",
                       base);
    }
    return MPI_SUCCESS;
}

// A stale key would kill the queue pair, and any message may have told the user of a new attachment
// at an old address. So every access looks at the version.
static int forget_if_stale(struct vb_target *target)
{
    if (!target->attached.root)
        return MPI_SUCCESS;
    uint64_t version = 0;
    int error = vb_sync_read(target, VB_SYNC_VERSION, 1, &version);
    if (version != target->version)
        vb_attachments_clear(&target->attached);
    return error;
}

static int learn(struct vb_target *target, uint64_t address, struct vb_attachment *found)
{
    struct vb_am_attachment reply = {0};
    int error =
        vb_operation_finish(vb_am_ask(target, VB_AM_FIND, address, 0, &reply, sizeof reply));
    if (reply.version > target->version) {
        vb_attachments_clear(&target->attached);
        target->version = reply.version;
    }
    if (address < reply.attachment.start || address >= reply.attachment.end)
        return error;
    *found = reply.attachment;
    // Another thread may have learnt the same meanwhile, or something newer.
    if (reply.version == target->version &&
        !vb_attachments_overlapping(&target->attached, found->start, found->end))
        vb_attachments_add(&target->attached, found, NULL);
    return error;
}

int vb_dynamic_find(struct vb_target *target, uint64_t address, struct vb_attachment *found)
{
    bool is_self = target->rank == target->win->rank;
    const struct vb_attachment *known =
        vb_attachments_holding(is_self ? &target->win->attached : &target->attached, address);
    *found = known ? *known : (struct vb_attachment){0};
    int error = known || is_self ? MPI_SUCCESS : learn(target, address, found);
    if (error || found->end)
        return error;
    return vb_fail(MPI_ERR_RMA_RANGE,
                   "rank %d has attached no memory at %#" PRIx64 ". A dynamic window's "
                   "displacement is an address from MPI_Get_address at the target.",
                   target->rank, address);
}

static int check_each_block(struct vb_rma *rma)
{
    struct vb_attachment around = {0};
    for (struct vb_cursor remote = rma->remote; vb_cursor_remaining(&remote) > 0;) {
        struct iovec block = vb_cursor_next(&remote, INT64_MAX);
        uint64_t start = (uintptr_t)block.iov_base;
        for (uint64_t at = start; at - start < block.iov_len; at = around.end) {
            if (at >= around.start && at < around.end)
                continue;
            int error = vb_dynamic_find(rma->target, at, &around);
            if (error)
                return error;
            rma->memory.is_host_memory &= around.is_host_memory;
        }
    }
    return MPI_SUCCESS;
}

int vb_dynamic_locate(struct vb_rma *rma, int64_t address)
{
    rma->remote.base = vb_displace(rma->remote.base, address);
    struct vb_span span = vb_cursor_span(&rma->remote);
    uint64_t start = (uintptr_t)vb_displace(rma->remote.base, span.offset);
    int error = forget_if_stale(rma->target);
    if (error || (error = vb_dynamic_find(rma->target, start, &rma->memory)))
        return error;
    rma->in_one_attachment = (uint64_t)span.bytes <= rma->memory.end - start;
    rma->memory.pinned &= rma->in_one_attachment;
    return rma->in_one_attachment ? MPI_SUCCESS : check_each_block(rma);
}
