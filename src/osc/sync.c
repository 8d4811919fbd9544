#include "osc/sync.h"
#include "osc/describe.h"
#include "shm/shm.h"

// Looking at a remote field takes the target's adapter or processor from others, so a long wait
// sleeps between looks, for a small share of its length so far.
#define PAUSE_SHARE 8
#define SHORTEST_PAUSE (20 * VB_MICROSECOND)
#define LONGEST_PAUSE VB_MILLISECOND

static bool is_mapped(const struct vb_target *target)
{
    const struct vb_win *win = target->win;
    return win->sync_route == VB_SYNC_MAPPED ||
           (win->sync_route == VB_SYNC_BY_AM && target->rank == win->rank);
}

// Active messages need no keys.
static int await_keys(struct vb_target *target)
{
    return target->win->sync_route == VB_SYNC_BY_NIC ? vb_target_describe(target) : MPI_SUCCESS;
}

static struct vb_operation *start_remotely(struct vb_target *target, enum vb_am_type type,
                                           int field, int64_t value, uint64_t *fetched)
{
    size_t bytes = (type == VB_AM_READ ? value : 1) * sizeof *fetched;
    if (target->win->sync_route == VB_SYNC_BY_AM)
        return vb_am_ask(target, type, field, value, fetched, bytes);
    struct vb_operation *operation = vb_operation_new(target);
    const struct vb_win_descriptor *its = &target->descriptor;
    struct vb_rdma_target remote = {target->peer, its->sync_address + field * sizeof *fetched,
                                    &its->sync_key};
    operation->stored = value;
    struct vb_rdma_blocks local = {&(struct iovec){fetched ? fetched : &operation->stored, bytes},
                                   1, NULL};
    if (type == VB_AM_ADD)
        vb_rdma_atomic(&remote, &(struct vb_rdma_atomic){.operand = value, .old = fetched}, 0,
                       &operation->completion);
    else
        (fetched ? vb_rdma_read : vb_rdma_write)(&remote, &local, 0, &operation->completion);
    return operation;
}

static void wake_waiters(const struct vb_win *win, struct vb_sync_block *sync)
{
    if (vb_likely(!atomic_load(&sync->sleepers)))
        return;
    uint64_t waiting = atomic_exchange(&sync->waiting, 0);
    for (; waiting; waiting &= waiting - 1)
        for (int rank = __builtin_ctzll(waiting); rank < win->size; rank += 64)
            vb_shm_wake_peer(vb_peer_get(vb_comm_peer_id(win->comm, rank)));
}

// Once it has the keys, it waits only if something is fetched.
static VB_ALWAYS_INLINE int perform(struct vb_target *target, enum vb_am_type type, int field,
                                    int64_t value, uint64_t *fetched)
{
    if (is_mapped(target)) {
        vb_sync_apply(target->sync, type, field, value, fetched ? fetched : &(uint64_t){0});
        if (!fetched)
            wake_waiters(target->win, target->sync);
        return MPI_SUCCESS;
    }
    int error = await_keys(target);
    if (error)
        return error;
    struct vb_operation *operation = start_remotely(target, type, field, value, fetched);
    if (fetched)
        return vb_operation_finish(operation);
    vb_operation_release(operation);
    return MPI_SUCCESS;
}

int vb_sync_add(struct vb_target *target, enum vb_sync_field field, int64_t addend, uint64_t *old)
{
    return perform(target, VB_AM_ADD, field, addend, old);
}

void vb_sync_store(struct vb_target *target, int field, uint64_t value)
{
    perform(target, VB_AM_STORE, field, (int64_t)value, NULL);
}

int vb_sync_read(struct vb_target *target, int first, int count, uint64_t *values)
{
    return perform(target, VB_AM_READ, first, count, values);
}

int vb_sync_peek(struct vb_target *target, enum vb_sync_field field, uint64_t *seen)
{
    return is_mapped(target) ? perform(target, VB_AM_READ, field, 1, seen)
                             : vb_sync_add(target, field, 0, seen);
}

int vb_sync_take_ticket(struct vb_target *target, int64_t addend, uint64_t *ticket,
                        uint64_t *releases)
{
    if (is_mapped(target)) {
        *ticket = atomic_fetch_add(&target->sync->fields[VB_SYNC_TICKETS], addend);
        *releases = atomic_load(&target->sync->fields[VB_SYNC_RELEASES]);
        return MPI_SUCCESS;
    }
    int error = await_keys(target);
    if (error)
        return error;
    struct vb_operation *adding =
        start_remotely(target, VB_AM_ADD, VB_SYNC_TICKETS, addend, ticket);
    error = vb_sync_peek(target, VB_SYNC_RELEASES, releases);
    int adding_error = vb_operation_finish(adding);
    return error ? error : adding_error;
}

void vb_sync_ask_to_be_woken(const struct vb_target *target)
{
    uint64_t bit = (uint64_t)1 << target->win->rank % 64;
    if (!(atomic_load(&target->sync->waiting) & bit))
        atomic_fetch_or(&target->sync->waiting, bit);
}

void vb_win_back_off(const struct vb_win *win, int64_t start)
{
    int64_t length = vb_min((vb_now() - start) / PAUSE_SHARE, LONGEST_PAUSE);
    vb_progress_or_yield(win->endpoint, NULL);
    if (length < SHORTEST_PAUSE)
        return;
    struct timespec time = vb_timespec(length);
    vb_endpoint_set own = vb_unlock();
    nanosleep(&time, NULL);
    vb_lock_some(own);
}
