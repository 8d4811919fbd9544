#include "coll/shared.h"
#include "coll/engine.h"
#include "coll/errors.h"
#include "coll/plan.h"
#include "p2p/p2p.h"
#include "shm/shm.h"
#include "util/setting.h"

// Nothing else makes progress during the first spins, so they are only this part of a wait's.
#define SPIN_SHARE 8

// A writer has no fence between its store and its look for sleepers, so its store may still be on
// its way when a sleeper has announced itself. These spins outlast that.
#define SPINS_BEFORE_SLEEP 64

// The numbers of VB_SEQUENCE_SEGMENT.
enum phase { ALL_ARE_READY, LEADER_HAS_OFFERED, ALL_HAVE_MAPPED, IN_USE };

// Few ranks get more slots each, so that a slot has left its readers' caches when it is written
// again; see src/shm/spool.h.
#define SLOTS_IN_ALL 128
#define SLOTS_EACH_MIN 8

static int64_t segment_limit = 64;
VB_SETTING(
    segment_limit, "COLL_SHARED_COMMS", VB_INTEGER, .min = 0, .max = 16384, .live = true,
    .help =
        "How many communicators at a time get shared memory for their collectives, "
        "each up to 4 MiB on a host, or 257 KiB a rank if that is more. The others use messages.");

static struct vb_gauge segments;
VB_GAUGE(segments, "coll_shared_comms", "Communicators that have shared memory for collectives.");

static uint64_t wakes;
VB_COUNTER(wakes, "coll_shared_wakes", VB_EVENTS,
           "Times that this rank woke another that slept for it in a shared collective.");

static struct vb_peer *peer_of(const struct vb_shared_coll *shared, int member)
{
    return vb_peer_get(vb_comm_peer_id(shared->comm, vb_shared_comm_rank(shared, member)));
}

struct offsets {
    size_t slots_each;
    size_t arrivals, marks, slots, size;
};

static struct offsets offsets_for(size_t members)
{
    struct offsets offsets = {.slots_each = SLOTS_EACH_MIN};
    while (2 * offsets.slots_each * members <= SLOTS_IN_ALL)
        offsets.slots_each *= 2;
    offsets.arrivals =
        vb_round_up(sizeof(struct vb_shared_head) + members * sizeof(struct vb_shared_sleep),
                    sizeof(struct vb_mark));
    offsets.marks =
        vb_round_up(offsets.arrivals + members * sizeof(struct vb_arrival), sizeof(struct vb_mark));
    offsets.slots = offsets.marks + members * sizeof(struct vb_mark);
    offsets.size = offsets.slots + members * offsets.slots_each * sizeof(struct vb_slot);
    return offsets;
}

static void lay_out(struct vb_shared_coll *shared, struct offsets offsets)
{
    char *base = shared->segment.base;
    shared->slots_each = offsets.slots_each;
    shared->head = (struct vb_shared_head *)base;
    shared->sleepers = &shared->head->sleeps[shared->rank].sleepers;
    shared->arrivals = (struct vb_arrival *)(base + offsets.arrivals);
    shared->marks = (struct vb_mark *)(base + offsets.marks);
    shared->slots = (struct vb_slot *)(base + offsets.slots);
}

// Whether all members, or else the leader, say yes. A member who fails says no. Only the leader
// learns whether all are ready.
static bool agree(struct vb_comm *comm, struct vb_team team, enum phase phase, bool yes)
{
    struct vb_execution exec = {
        .active = {.comm = comm, .id = vb_coll_id(VB_SEQUENCE_SEGMENT, phase)},
        .schedule.op = vb_op_with_id(VB_OP_BAND)};
    char answer = (char)yes;
    struct vb_items data = {&answer, 1, vb_type_byte};
    team.schedule = &exec.schedule;
    if (phase != LEADER_HAS_OFFERED)
        vb_plan_reduce(&team, VB_BINOMIAL, data, data, 0);
    if (phase != ALL_ARE_READY)
        vb_plan_bcast(&team, VB_BINOMIAL, data, 0);
    return vb_exec_to_end(&exec) == MPI_SUCCESS && answer;
}

static uint64_t token_of(const struct vb_shared_coll *shared)
{
    return shared->comm->context + VB_CHANNEL_COLLECTIVE;
}

static bool offer(struct vb_shared_coll *shared, int members, size_t size)
{
    if (!vb_segment_create(&shared->segment, size))
        return false;
    for (int member = 1; member < members; member++)
        vb_segment_offer(&shared->segment, peer_of(shared, member), token_of(shared));
    vb_segment_seal(&shared->segment);
    return true;
}

static bool claim(struct vb_shared_coll *shared)
{
    struct vb_peer *leader = peer_of(shared, 0);
    return vb_segment_is_offered(leader, token_of(shared)) &&
           vb_segment_claim(&shared->segment, leader, token_of(shared));
}

static bool share_segment(struct vb_shared_coll *shared, struct vb_team team, size_t size,
                          bool ready)
{
    bool is_leader = team.rank == 0;
    ready = agree(shared->comm, team, ALL_ARE_READY, ready);
    if (!agree(shared->comm, team, LEADER_HAS_OFFERED,
               is_leader && ready && offer(shared, team.size, size)))
        return false;
    struct vb_peer *leader = peer_of(shared, 0);
    VB_WAIT_UNTIL(&vb_main_endpoint,
                  is_leader || vb_segment_is_offered(leader, token_of(shared)) || leader->failure ||
                      shared->comm->revoked,
                  .peer = leader);
    return agree(shared->comm, team, ALL_HAVE_MAPPED, is_leader || claim(shared));
}

void vb_shared_open(struct vb_shared_coll *shared, struct vb_comm *comm,
                    const struct vb_hosts *hosts)
{
    struct vb_team team = {.rank = comm->rank, .size = comm->size};
    if (hosts)
        team = vb_host_team(NULL, hosts);
    struct offsets offsets = offsets_for(team.size);
    *shared = (struct vb_shared_coll){
        .rank = team.rank,
        .comm = comm,
        .ranks = team.members,
        .segment.fd = -1,
        .active = {.comm = comm, .id = vb_coll_id(VB_SEQUENCE_SEGMENT, IN_USE)}};
    bool in_budget = (int64_t)segments.level < segment_limit;
    vb_gauge_raise(&segments, in_budget);
    if (share_segment(shared, team, offsets.size, in_budget)) {
        shared->size = team.size;
        lay_out(shared, offsets);
        return;
    }
    if (shared->segment.base)
        vb_segment_destroy(&shared->segment);
    vb_gauge_lower(&segments, in_budget);
}

void vb_shared_close(struct vb_shared_coll *shared)
{
    if (shared->size)
        vb_gauge_lower(&segments, 1);
    // A failure or a revocation may have kept from us that the leader made an offer.
    if (shared->size || (shared->comm && claim(shared)))
        vb_segment_destroy(&shared->segment);
}

static uint64_t offset_of(const struct vb_shared_coll *shared, const _Atomic uint64_t *word)
{
    return (const char *)word - (const char *)shared->head;
}

// Wakes those who sleep for that value of the word; or all who sleep, if `word` is NULL.
void vb_shared_wake(const struct vb_shared_coll *shared, const _Atomic uint64_t *word,
                    uint64_t value)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (int member = 0; member < shared->size; member++) {
        const struct vb_shared_sleep *sleep = &shared->head->sleeps[member];
        uint64_t offset = sleep->offset;
        if (word ? offset == offset_of(shared, word) && sleep->value == value : offset != 0) {
            vb_shm_wake_peer(peer_of(shared, member));
            wakes++;
        }
    }
}

int vb_shared_abort(struct vb_shared_coll *shared, int error)
{
    int nobody = 0;
    shared->error = error;
    // The others hear of a revocation themselves, and must not take it for a failure meanwhile.
    if (!shared->comm->revoked &&
        atomic_compare_exchange_strong(&shared->head->aborter, &nobody, 1 + shared->comm->rank))
        vb_shared_wake(shared, NULL, 0);
    return error;
}

void vb_shared_abort_on_size(struct vb_shared_coll *shared, int member, int64_t theirs,
                             int64_t ours)
{
    vb_shared_abort(shared,
                    vb_coll_size_differs(vb_shared_comm_rank(shared, member), theirs, ours));
}

int vb_shared_error(struct vb_shared_coll *shared)
{
    if (shared->comm->revoked)
        return vb_revoked_error(shared->comm);
    return vb_coll_failed_upstream(shared->comm, shared->head->aborter - 1);
}

static int reason_to_give_up(struct vb_shared_coll *shared, struct vb_peer *peer)
{
    if (vb_unlikely(shared->comm->revoked || atomic_load(&shared->head->aborter)))
        return vb_shared_error(shared);
    if (vb_unlikely(peer->failure))
        return vb_peer_error(peer);
    return vb_is_absent(&shared->active, peer) ? vb_comm_error(shared->comm) : MPI_SUCCESS;
}

static bool spin_for(const _Atomic uint64_t *word, uint64_t value, int spins)
{
    for (; spins > 0; spins--) {
        if (vb_word_reached(word, value))
            return true;
        vb_cpu_relax();
    }
    return false;
}

// Returns why the word may never reach the value, or MPI_SUCCESS once it has.
static int wait_or_sleep(struct vb_shared_coll *shared, int member, const _Atomic uint64_t *word,
                         uint64_t value)
{
    struct vb_shared_sleep *ours = &shared->head->sleeps[shared->rank];
    struct vb_waiter waiter = {.peer = peer_of(shared, member),
                               .sleepers = &shared->head->sleeps[member].sleepers};
    bool announced = false;
    int error = MPI_SUCCESS;
    while (!vb_word_reached(word, value) && !(error = reason_to_give_up(shared, waiter.peer))) {
        vb_wait_step(&vb_main_endpoint, &waiter);
        if (waiter.counted && !announced) {
            announced = true;
            ours->value = value;
            ours->offset = offset_of(shared, word);
            atomic_thread_fence(memory_order_seq_cst);
            spin_for(word, value, SPINS_BEFORE_SLEEP);
        }
    }
    if (announced)
        ours->offset = 0;
    vb_wait_end(&waiter);
    return vb_word_reached(word, value) ? MPI_SUCCESS : error;
}

static VB_NOINLINE bool wait_patiently(struct vb_shared_coll *shared, int member,
                                       const _Atomic uint64_t *word, uint64_t value)
{
    bool attends = shared->active.is_open;
    if (!attends)
        vb_active_begin(&shared->active);
    int error = wait_or_sleep(shared, member, word, value);
    if (!attends)
        vb_active_end(&shared->active);
    if (error)
        vb_shared_abort(shared, error);
    return !error;
}

bool vb_shared_wait(struct vb_shared_coll *shared, int member, const _Atomic uint64_t *word,
                    uint64_t value)
{
    return spin_for(word, value, vb_spin_limit / SPIN_SHARE) ||
           wait_patiently(shared, member, word, value);
}

bool vb_shared_wait_for_room(struct vb_shared_coll *shared, uint64_t step)
{
    uint64_t least = shared->step;
    for (int member = 0; member < shared->size; member++) {
        const _Atomic uint64_t *finished = &shared->marks[member].finished_step;
        if (!vb_shared_await(shared, member, finished, step - shared->slots_each))
            return false;
        uint64_t theirs = atomic_load_explicit(finished, memory_order_acquire);
        least = theirs < least ? theirs : least;
    }
    shared->all_finished = least;
    return true;
}
