// Collectives on intercommunicators. Rank 0 of each group speaks for it.
#include "coll/algorithms.h"
#include "util/memory.h"

struct groups {
    struct vb_team local, remote;
    bool is_leader;
};

static void bcast(const struct groups *groups, struct vb_items data)
{
    vb_schedule_wait(groups->local.schedule);
    vb_plan_bcast(&groups->local, VB_AUTO, data, 0);
}

// Returns our group's total, at its leader.
static struct vb_items reduce(const struct groups *groups, struct vb_items own)
{
    struct vb_items total = groups->is_leader ? vb_team_scratch_like(&groups->local, own) : own;
    vb_plan_reduce(&groups->local, VB_AUTO, own, total, 0);
    return total;
}

static void swap_totals(const struct groups *groups, struct vb_items own, struct vb_items theirs)
{
    struct vb_items total = reduce(groups, own);
    if (groups->is_leader) {
        vb_team_send(&groups->remote, 0, total);
        vb_team_receive_now(&groups->remote, 0, theirs);
    }
}

static void allreduce(const struct groups *groups, const struct vb_coll_call *call)
{
    swap_totals(groups, vb_block(&call->send, 0), vb_block(&call->receive, 0));
    bcast(groups, vb_block(&call->receive, 0));
}

static void reduce_scatter(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *local = &groups->local;
    int64_t *starts = vb_chunk_starts(&call->receive, local->size, 1);
    struct vb_items own = {call->send.buffer, starts[local->size], call->receive.type};
    struct vb_items theirs = groups->is_leader ? vb_team_scratch_like(local, own) : own;
    swap_totals(groups, own, theirs);
    struct vb_blocks all = call->receive;
    all.buffer = theirs.buffer;
    all.displacements = starts;
    struct vb_items result = vb_block(&all, local->rank);
    result.buffer = call->receive.buffer;
    vb_plan_scatter(local, VB_LINEAR, result, &all, 0);
    free(starts);
}

static void allgather(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *remote = &groups->remote;
    struct vb_chunks chunks = vb_chunks_open(remote, &call->receive);
    vb_team_send(remote, 0, vb_block(&call->send, 0));
    for (int member = 0; groups->is_leader && member < remote->size; member++) {
        vb_team_receive(remote, member, vb_chunks_at(&chunks, member, 1));
        vb_team_throttle(remote, member);
    }
    bcast(groups, chunks.data);
    vb_chunks_close(remote, &chunks, &call->receive);
}

// In round r, the ranks that add up to r meet.
static void alltoall(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *remote = &groups->remote;
    int rounds = (int)vb_max(groups->local.size, remote->size), rank = groups->local.rank;
    for (int round = 0; round < rounds; round++) {
        int member = round - rank + (round < rank ? rounds : 0);
        if (member < remote->size) {
            vb_team_send(remote, member, vb_block(&call->send, member));
            vb_team_receive(remote, member, vb_block(&call->receive, member));
        }
        vb_team_throttle(remote, round);
    }
}

static void as_root(const struct vb_team *remote, const struct vb_coll_call *call)
{
    if (call->kind == VB_BCAST)
        vb_team_send(remote, 0, vb_block(&call->receive, 0));
    else if (call->kind == VB_REDUCE)
        vb_team_receive(remote, 0, vb_block(&call->receive, 0));
    else if (call->kind == VB_GATHER || call->kind == VB_GATHERV)
        vb_plan_linear(remote, &call->receive, false);
    else
        vb_plan_linear(remote, &call->send, true);
}

static void facing_root(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *remote = &groups->remote;
    if (call->kind == VB_BCAST) {
        if (groups->is_leader)
            vb_team_receive(remote, call->root, vb_block(&call->receive, 0));
        bcast(groups, vb_block(&call->receive, 0));
    } else if (call->kind == VB_REDUCE) {
        struct vb_items total = reduce(groups, vb_block(&call->send, 0));
        if (groups->is_leader)
            vb_team_send(remote, call->root, total);
    } else if (call->kind == VB_GATHER || call->kind == VB_GATHERV) {
        vb_team_send(remote, call->root, vb_block(&call->send, 0));
    } else {
        vb_team_receive(remote, call->root, vb_block(&call->receive, 0));
    }
}

void vb_plan_intergroup(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                        const struct vb_coll_call *call)
{
    struct groups groups = {.local = vb_group_team(schedule, layout),
                            .remote = {.schedule = schedule,
                                       .rank = -1,
                                       .size = layout->remote_size,
                                       .first = layout->size},
                            .is_leader = layout->rank == 0};
    if (call->kind == VB_ALLREDUCE)
        allreduce(&groups, call);
    else if (call->kind == VB_REDUCE_SCATTER)
        reduce_scatter(&groups, call);
    else if (call->kind == VB_ALLGATHER || call->kind == VB_ALLGATHERV)
        allgather(&groups, call);
    else if (call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV)
        alltoall(&groups, call);
    else if (call->root == MPI_ROOT)
        as_root(&groups.remote, call);
    else if (call->root != MPI_PROC_NULL)
        facing_root(&groups, call);
    vb_schedule_wait(schedule);
}
