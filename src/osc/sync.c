#include "osc/sync.h"
#include "core/endpoint.h"
#include "osc/am_origin.h"
#include "p2p/wait.h"
#include "shm/shm.h"
#include "util/clock.h"

// Looking at a remote field takes the target's adapter or processor from others, so a long wait
// sleeps between looks, for a small share of its length so far.
#define PAUSE_SHARE 8
#define SHORTEST_PAUSE (20 * VB_MICROSECOND)
#define LONGEST_PAUSE VB_MILLISECOND

static bool is_mapped(const struct vb_win *win, int rank)
{
    return win->sync_route == VB_SYNC_MAPPED ||
           (win->sync_route == VB_SYNC_BY_AM && rank == win->rank);
}

static struct vb_rdma_target target_of(const struct vb_pending *pending, int field)
{
    const struct vb_win_descriptor *descriptor = &pending->win->descriptors[pending->rank];
    return (struct vb_rdma_target){
        pending->peer, descriptor->sync_address + field * sizeof(uint64_t), &descriptor->sync_key};
}

static struct vb_operation *start_adding(struct vb_win *win, int rank, enum vb_sync_field field,
                                         int64_t addend, uint64_t *old)
{
    struct vb_pending *pending = vb_pending_to(win, rank);
    if (win->sync_route == VB_SYNC_BY_AM)
        return vb_am_ask_to_add(pending, field, addend, old);
    struct vb_operation *operation = vb_operation_new(pending);
    struct vb_rdma_target target = target_of(pending, field);
    vb_rdma_fetch_add(&target, addend, old, 0, &operation->completion);
    return operation;
}

static void wake_waiters(const struct vb_win *win, struct vb_sync_block *sync)
{
    if (vb_likely(!atomic_load(&sync->sleepers)))
        return;
    uint64_t waiting = atomic_exchange(&sync->waiting, 0);
    for (int rank = 0; waiting && rank < win->size; rank++)
        if (waiting >> rank % 64 & 1)
            vb_shm_wake_peer(vb_win_peer(win, rank));
}

int vb_sync_add(struct vb_win *win, int rank, enum vb_sync_field field, int64_t addend,
                uint64_t *old)
{
    if (is_mapped(win, rank)) {
        struct vb_sync_block *sync = win->targets[rank].sync;
        uint64_t before = atomic_fetch_add(&sync->fields[field], addend);
        if (old)
            *old = before;
        else
            wake_waiters(win, sync);
        return MPI_SUCCESS;
    }
    struct vb_operation *operation = start_adding(win, rank, field, addend, old);
    if (old)
        return vb_operation_finish(operation);
    vb_operation_release(operation);
    return MPI_SUCCESS;
}

int vb_sync_peek(struct vb_win *win, int rank, enum vb_sync_field field, uint64_t *seen)
{
    return is_mapped(win, rank) ? vb_sync_read(win, rank, field, 1, seen)
                                : vb_sync_add(win, rank, field, 0, seen);
}

int vb_sync_add_and_peek(struct vb_win *win, int rank, enum vb_sync_field field, int64_t addend,
                         uint64_t *old, enum vb_sync_field other, uint64_t *seen)
{
    if (is_mapped(win, rank)) {
        _Atomic uint64_t *fields = win->targets[rank].sync->fields;
        *old = atomic_fetch_add(&fields[field], addend);
        *seen = atomic_load(&fields[other]);
        return MPI_SUCCESS;
    }
    struct vb_operation *adding = start_adding(win, rank, field, addend, old);
    int error = vb_sync_add(win, rank, other, 0, seen);
    int adding_error = vb_operation_finish(adding);
    return error ? error : adding_error;
}

void vb_sync_store(struct vb_win *win, int rank, int field, uint64_t value)
{
    if (is_mapped(win, rank)) {
        atomic_store(&win->targets[rank].sync->fields[field], value);
        wake_waiters(win, win->targets[rank].sync);
        return;
    }
    struct vb_pending *pending = vb_pending_to(win, rank);
    if (win->sync_route == VB_SYNC_BY_AM) {
        vb_am_ask_to_store(pending, field, value);
        return;
    }
    struct vb_operation *operation = vb_operation_new(pending);
    struct vb_rdma_target target = target_of(pending, field);
    struct vb_rdma_blocks blocks = {&(struct iovec){&operation->stored, sizeof value}, 1, NULL};
    operation->stored = value;
    vb_rdma_write(&target, &blocks, 0, &operation->completion);
    vb_operation_release(operation);
}

int vb_sync_read(struct vb_win *win, int rank, int first, int count, uint64_t *values)
{
    if (is_mapped(win, rank)) {
        for (int at = 0; at < count; at++)
            values[at] = atomic_load(&win->targets[rank].sync->fields[first + at]);
        return MPI_SUCCESS;
    }
    struct vb_pending *pending = vb_pending_to(win, rank);
    if (win->sync_route == VB_SYNC_BY_AM)
        return vb_operation_finish(vb_am_ask_to_read(pending, first, count, values));
    struct vb_operation *operation = vb_operation_new(pending);
    struct vb_rdma_target target = target_of(pending, first);
    struct vb_rdma_blocks blocks = {&(struct iovec){values, count * sizeof *values}, 1, NULL};
    vb_rdma_read(&target, &blocks, 0, &operation->completion);
    return vb_operation_finish(operation);
}

static void ask_to_be_woken(const struct vb_win *win, struct vb_sync_block *sync)
{
    uint64_t bit = (uint64_t)1 << win->rank % 64;
    if (!(atomic_load(&sync->waiting) & bit))
        atomic_fetch_or(&sync->waiting, bit);
}

void vb_win_back_off(int64_t start)
{
    int64_t length = vb_min((vb_now() - start) / PAUSE_SHARE, LONGEST_PAUSE);
    vb_progress_or_yield(&vb_main_endpoint, NULL);
    if (length < SHORTEST_PAUSE)
        return;
    struct timespec time = vb_timespec(length);
    vb_unlock();
    nanosleep(&time, NULL);
    vb_lock();
}

void vb_sync_await(struct vb_win *win, int rank, bool (*is_over)(void *context), void *context)
{
    if (win->sync_route == VB_SYNC_MAPPED) {
        struct vb_sync_block *sync = win->targets[rank].sync;
        VB_WAIT_UNTIL(&vb_main_endpoint, (ask_to_be_woken(win, sync), is_over(context)),
                      .sleepers = &sync->sleepers);
        return;
    }
    for (int64_t start = vb_now(); !is_over(context);)
        vb_win_back_off(start);
}
