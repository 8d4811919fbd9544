#include "osc/dynamic.h"
#include "osc/describe.h"
#include "osc/sync.h"
#include "util/memcheck.h"
#include <inttypes.h>

static uint64_t notices;
VB_COUNTER(notices, "osc_detach_notices", VB_EVENTS,
           "Origins that MPI_Win_detach told to check what they know of this rank's attachments.");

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

// Any later message may tell the user of a new attachment at the old address, so the notices must
// have arrived, another thread's too. An origin that has failed needs none.
static void notify_origins(struct vb_win *win)
{
    bool needs_keys = win->sync_route == VB_SYNC_BY_NIC;
    for (struct vb_target *origin = win->newest_target; origin; origin = origin->older)
        if (needs_keys && origin->has_learnt && !origin->is_described)
            vb_target_ask_description(origin); // So that the waits for them overlap.
    for (struct vb_target *origin = win->newest_target; origin; origin = origin->older) {
        if (!origin->has_learnt || (needs_keys && vb_target_describe(origin)))
            continue;
        origin->has_learnt = false;
        vb_sync_add(origin, VB_SYNC_DETACHES, 1, NULL);
        origin->notice = origin->serials;
        notices++;
    }
    for (struct vb_target *origin = win->newest_target; origin; origin = origin->older)
        vb_target_await(origin, origin->serials - origin->notice);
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
        if (win->sync_route != VB_SYNC_MAPPED)
            notify_origins(win);
    } else if (!count_empty(win, base, -1)) {
        return vb_fail(MPI_ERR_RMA_ATTACH,
                       "nothing is attached at %p. Pass the address that MPI_Win_attach was given.",
                       base);
    }
    return MPI_SUCCESS;
}

static uint64_t detaches_so_far(const struct vb_win *win)
{
    return atomic_load(&win->sync->fields[VB_SYNC_DETACHES]);
}

static void follow_version(struct vb_target *target, uint64_t version)
{
    if (version <= target->version)
        return;
    vb_attachments_clear(&target->attached);
    target->version = version;
}

// A stale key would kill the queue pair.
static int forget_if_stale(struct vb_target *target)
{
    uint64_t detaches = detaches_so_far(target->win), version = 0;
    if (!target->attached.root ||
        (target->win->sync_route != VB_SYNC_MAPPED && detaches == target->detaches_seen))
        return MPI_SUCCESS;
    int error = vb_sync_read(target, VB_SYNC_VERSION, 1, &version);
    follow_version(target, version);
    target->detaches_seen = detaches;
    return error;
}

static int learn(struct vb_target *target, uint64_t address, struct vb_attachment *found)
{
    struct vb_am_attachment reply = {0};
    uint64_t detaches = detaches_so_far(target->win); // A notice may overtake the reply.
    int error =
        vb_operation_finish(vb_am_ask(target, VB_AM_FIND, address, 0, &reply, sizeof reply));
    follow_version(target, reply.version);
    if (address < reply.attachment.start || address >= reply.attachment.end)
        return error;
    *found = reply.attachment;
    found->pinned &= !vb_under_memcheck; // As in vb_target_use_descriptor().
    // Another thread may have learnt the same meanwhile, or something newer.
    if (reply.version == target->version &&
        !vb_attachments_overlapping(&target->attached, found->start, found->end)) {
        vb_attachments_add(&target->attached, found, NULL);
        target->detaches_seen = detaches;
    }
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
