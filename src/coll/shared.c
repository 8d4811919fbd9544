#include "coll/shared.h"
#include "coll/errors.h"
#include "p2p/explain.h"
#include "shm/shm.h"

// A writer has no fence between its store and its look for sleepers, so its store may still be on
// its way when a sleeper has announced itself. These spins outlast that.
#define SPINS_BEFORE_SLEEP 64

static uint64_t wakes;
VB_COUNTER(wakes, "coll_shared_wakes", VB_EVENTS,
           "Times that this rank woke another that slept for it in a shared collective.");

static uint64_t offset_of(const struct vb_shared_coll *shared, const _Atomic uint64_t *word)
{
    return (const char *)word - (const char *)shared->head;
}

void vb_shared_wake(const struct vb_shared_coll *shared, const _Atomic uint64_t *word,
                    uint64_t value)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (int member = 0; member < shared->size; member++) {
        const struct vb_shared_member *other = &shared->head->members[member];
        uint64_t offset = other->offset;
        if (word ? offset == offset_of(shared, word) && other->value == value : offset != 0) {
            vb_shm_wake_peer(vb_shared_peer(shared, member));
            wakes++;
        }
    }
}

int vb_shared_abort(struct vb_shared_coll *shared, int error)
{
    const struct vb_comm *comm = shared->active.comm;
    int nobody = 0;
    shared->error = error;
    // The others hear of a revocation themselves, and must not take it for a failure meanwhile.
    if (!comm->revoked &&
        atomic_compare_exchange_strong(&shared->head->aborter, &nobody, 1 + comm->rank))
        vb_shared_wake(shared, NULL, 0);
    return error;
}

int vb_shared_error(const struct vb_shared_coll *shared)
{
    struct vb_comm *comm = shared->active.comm;
    return comm->revoked ? vb_revoked_error(comm)
                         : vb_coll_failed_upstream(comm, shared->head->aborter - 1);
}

static int reason_to_give_up(struct vb_shared_coll *shared, struct vb_peer *peer)
{
    if (vb_unlikely(shared->active.comm->revoked || atomic_load(&shared->head->aborter)))
        return vb_shared_error(shared);
    if (vb_unlikely(peer->failure))
        return vb_peer_error(peer);
    struct vb_comm *comm = shared->active.comm;
    return vb_is_absent(&shared->active, peer)
               ? vb_coll_failed_upstream(comm, vb_group_rank_of(comm->group, peer->id))
               : MPI_SUCCESS;
}

bool vb_shared_wait(struct vb_shared_coll *shared, int member, const _Atomic uint64_t *word,
                    uint64_t value)
{
    struct vb_waiter waiter = {.peer = vb_shared_peer(shared, member),
                               .sleepers = &shared->head->members[member].sleepers,
                               .explain = vb_explain_collective,
                               .subject = shared->active.comm};
    bool was_active = shared->active.is_open, announced = false;
    if (!was_active)
        vb_active_begin(&shared->active);
    int error = MPI_SUCCESS;
    while (!vb_word_reaches(word, value, 0) && !(error = reason_to_give_up(shared, waiter.peer))) {
        vb_wait_step(shared->active.comm->endpoint, &waiter);
        if (waiter.counted && !announced) {
            announced = true;
            shared->own->value = value;
            shared->own->offset = offset_of(shared, word);
            atomic_thread_fence(memory_order_seq_cst);
            vb_word_reaches(word, value, SPINS_BEFORE_SLEEP);
        }
    }
    if (announced)
        shared->own->offset = 0;
    vb_wait_end(&waiter);
    if (!was_active)
        vb_active_end(&shared->active);
    if (!error || vb_word_reaches(word, value, 0))
        return true;
    vb_shared_abort(shared, error);
    return false;
}

bool vb_shared_wait_for_room(struct vb_shared_coll *shared, uint64_t step)
{
    uint64_t least = shared->step;
    for (int member = 0; member < shared->size; member++) {
        const _Atomic uint64_t *finished = &shared->head->members[member].finished_step;
        if (!vb_shared_await(shared, member, finished, step - shared->slots_each, false))
            return false;
        uint64_t theirs = atomic_load_explicit(finished, memory_order_acquire);
        least = theirs < least ? theirs : least;
    }
    shared->all_finished = least;
    return true;
}
