// Gives one host's ranks of a communicator their segment.
#include "coll/state.h"
#include "p2p/explain.h"
#include "util/memcheck.h"
#include "util/setting.h"

// The numbers of VB_SEQUENCE_AUXILIARY.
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

// Whether all members, or else the leader, say yes. A member who fails says no. Only the leader
// learns whether all are ready.
static bool agree(struct vb_comm *comm, struct vb_team team, enum phase phase, bool yes)
{
    struct vb_execution exec = vb_execution(comm, vb_coll_id(VB_SEQUENCE_AUXILIARY, phase));
    exec.schedule.op = vb_op_with_id(VB_OP_BAND);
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
    return shared->active.comm->context + VB_CHANNEL_COLLECTIVE;
}

static bool offer(struct vb_shared_coll *shared, int members)
{
    size_t each = sizeof(struct vb_shared_member) + shared->slots_each * sizeof(struct vb_slot);
    if (!vb_segment_create(&shared->segment, sizeof(struct vb_shared_head) + members * each))
        return false;
    for (int member = 1; member < members; member++)
        vb_segment_offer(&shared->segment, vb_shared_peer(shared, member), token_of(shared));
    vb_segment_seal(&shared->segment);
    return true;
}

static bool take_segment(struct vb_shared_coll *shared)
{
    struct vb_peer *leader = vb_shared_peer(shared, 0);
    return vb_segment_is_offered(leader, token_of(shared)) &&
           vb_segment_take(&shared->segment, leader, token_of(shared));
}

static bool share_segment(struct vb_shared_coll *shared, struct vb_team team, bool ready)
{
    struct vb_comm *comm = shared->active.comm;
    bool is_leader = team.rank == 0;
    ready = agree(comm, team, ALL_ARE_READY, ready);
    if (!agree(comm, team, LEADER_HAS_OFFERED, is_leader && ready && offer(shared, team.size)))
        return false;
    struct vb_peer *leader = vb_shared_peer(shared, 0);
    VB_WAIT_UNTIL(comm->endpoint,
                  is_leader || vb_segment_is_offered(leader, token_of(shared)) || leader->failure ||
                      comm->revoked,
                  .peer = leader, .explain = vb_explain_collective, .subject = comm);
    return agree(comm, team, ALL_HAVE_MAPPED, is_leader || take_segment(shared));
}

void vb_shared_open(struct vb_shared_coll *shared, struct vb_comm *comm, struct vb_team host)
{
    *shared = (struct vb_shared_coll){
        .rank = host.rank,
        .slots_each = SLOTS_EACH_MIN,
        .uses = &vb_algorithm_uses[comm->endpoint->index],
        .hosts = host.hosts,
        .segment.fd = -1,
        .active = {.comm = comm, .id = vb_coll_id(VB_SEQUENCE_AUXILIARY, IN_USE)}};
    while (2 * shared->slots_each * host.size <= SLOTS_IN_ALL)
        shared->slots_each *= 2;
    vb_lock_process();
    bool in_budget = (int64_t)segments.level < segment_limit && !vb_under_memcheck;
    vb_gauge_raise(&segments, in_budget);
    if (share_segment(shared, host, in_budget)) {
        shared->size = host.size;
        shared->head = shared->segment.base;
        shared->own = &shared->head->members[host.rank];
        shared->slots = (struct vb_slot *)&shared->head->members[host.size];
        return;
    }
    vb_lock_process();
    if (shared->segment.base)
        vb_segment_destroy(&shared->segment);
    vb_gauge_lower(&segments, in_budget);
}

void vb_shared_close(struct vb_shared_coll *shared)
{
    if (shared->size)
        vb_gauge_lower(&segments, 1);
    // A failure or a revocation may have kept from us that the leader made an offer.
    if (shared->size || (shared->active.comm && take_segment(shared)))
        vb_segment_destroy(&shared->segment);
}
