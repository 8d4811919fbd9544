// Collectives on intercommunicators. One rank of each group speaks for it, except where a large
// group's blocks take the ways that they take in an intracommunicator.
#include "coll/algorithms.h"
#include "coll/pipeline.h"
#include "coll/relay.h"
#include "util/memory.h"

struct groups {
    const struct vb_comm_layout *layout;
    struct vb_team local, remote;
    bool is_leader;
};

static bool is_large(const struct groups *groups, const struct vb_team *group)
{
    return vb_is_large(groups->layout, group->size);
}

// Plans a broadcast or a reduce within our group, if that is better done by hosts.
static bool plan_by_hosts(const struct groups *groups, struct vb_coll_call call)
{
    if (!is_large(groups, &groups->local) || !vb_takes_two_levels(groups->layout, &call, VB_AUTO))
        return false;
    vb_plan_two_levels(groups->local.schedule, &groups->layout->hosts, &call);
    return true;
}

static void bcast(const struct groups *groups, struct vb_items data, int root)
{
    vb_schedule_wait(groups->local.schedule);
    if (!plan_by_hosts(groups, vb_bcast_call(data.buffer, data.count, data.type, root)))
        vb_plan_bcast(&groups->local, VB_AUTO, data, root);
}

// Returns our group's total, at its leader.
static struct vb_items reduce(const struct groups *groups, struct vb_items own)
{
    struct vb_items total = groups->is_leader ? vb_team_scratch_like(&groups->local, own) : own;
    if (!plan_by_hosts(groups, vb_reduction_call(VB_REDUCE, own.buffer, total.buffer, own.count,
                                                 own.type, groups->local.schedule->op, 0)))
        vb_plan_reduce(&groups->local, VB_AUTO, own, total, 0);
    return total;
}

// For the remote group's blocks, with us as the root.
static void root_of_pipeline(const struct groups *groups, const struct vb_blocks *all,
                             bool scatters)
{
    struct vb_pipeline pipeline = {groups->remote, &groups->layout->remote_hosts,
                                   groups->local.rank, scatters, all->counts ? NULL : all};
    vb_plan_pipeline_root(&pipeline, all);
}

// For our group's blocks, with a remote rank as the root.
static struct vb_pipeline_node *join_pipeline(const struct groups *groups,
                                              const struct vb_coll_call *call, int root)
{
    bool scatters = call->kind == VB_SCATTER || call->kind == VB_SCATTERV;
    bool varies =
        call->kind == VB_GATHERV || call->kind == VB_SCATTERV || call->kind == VB_ALLGATHERV;
    const struct vb_blocks *own = scatters ? &call->receive : &call->send;
    struct vb_pipeline pipeline = {groups->local, &groups->layout->hosts,
                                   groups->remote.first + root, scatters, varies ? NULL : own};
    return vb_pipeline_join(&pipeline, vb_block(own, 0));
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
    bcast(groups, vb_block(&call->receive, 0), 0);
}

static void reduce_scatter(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *local = &groups->local;
    int64_t *starts = vb_chunk_starts(&call->receive, local->size);
    struct vb_items own = {call->send.buffer, starts[local->size], call->receive.type};
    struct vb_items theirs = groups->is_leader ? vb_team_scratch_like(local, own) : own;
    swap_totals(groups, own, theirs);
    struct vb_blocks all = call->receive;
    all.buffer = theirs.buffer;
    all.displacements = starts;
    struct vb_items result = vb_block(&all, local->rank);
    result.buffer = call->receive.buffer;
    struct vb_pipeline pipeline = {*local, &groups->layout->hosts, 0, true, &all};
    if (!is_large(groups, local)) {
        vb_plan_scatter(local, VB_LINEAR, result, &all, 0);
    } else if (groups->is_leader) {
        vb_plan_pipeline_root(&pipeline, &all);
        vb_schedule_copy(local->schedule, result, vb_block(&all, 0));
    } else {
        vb_plan_pipeline_member(&pipeline, result);
    }
    free(starts);
}

// To each group's last rank, which is a leaf of its own group's tree. The low group goes first.
static void gather_by_pipelines(const struct groups *groups, const struct vb_coll_call *call)
{
    struct vb_pipeline_node *node = join_pipeline(groups, call, groups->remote.size - 1);
    if (groups->layout->is_low)
        vb_pipeline_flow(node);
    if (groups->local.rank == groups->local.size - 1)
        root_of_pipeline(groups, &call->receive, false);
    if (!groups->layout->is_low)
        vb_pipeline_flow(node);
}

static void allgather(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *remote = &groups->remote;
    struct vb_hosts order = vb_hosts_in_blocks(-1, remote->size, remote->size);
    struct vb_chunks chunks = vb_chunks_open(remote, &order, &call->receive);
    int root = 0;
    if (is_large(groups, &groups->local) || is_large(groups, remote)) {
        root = groups->local.size - 1;
        gather_by_pipelines(groups, call);
        if (groups->local.rank == root)
            vb_chunks_pack(remote, &order, &chunks, &call->receive, true);
    } else {
        vb_team_send(remote, 0, vb_block(&call->send, 0));
        for (int member = 0; groups->is_leader && member < remote->size; member++) {
            vb_team_receive(remote, member, vb_chunks_at(&chunks, member, 1));
            vb_team_throttle(remote, member);
        }
    }
    bcast(groups, chunks.data, root);
    vb_chunks_close(remote, &order, &chunks, &call->receive);
}

static void alltoall(const struct groups *groups, const struct vb_coll_call *call)
{
    struct vb_exchange exchange = {groups->local, groups->remote, &groups->layout->hosts,
                                   &groups->layout->remote_hosts};
    if ((is_large(groups, &groups->local) || is_large(groups, &groups->remote)) &&
        vb_can_relay(&exchange, &call->send, &call->receive))
        vb_plan_relayed(&exchange, &call->send, &call->receive);
    else
        vb_plan_alltoall_between(&groups->local, &groups->remote, &call->send, &call->receive);
}

static void as_root(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *remote = &groups->remote;
    bool scatters = call->kind == VB_SCATTER || call->kind == VB_SCATTERV;
    if (call->kind == VB_BCAST)
        vb_team_send(remote, 0, vb_block(&call->receive, 0));
    else if (call->kind == VB_REDUCE)
        vb_team_receive(remote, 0, vb_block(&call->receive, 0));
    else if (is_large(groups, remote))
        root_of_pipeline(groups, scatters ? &call->send : &call->receive, scatters);
    else
        vb_plan_linear(remote, scatters ? &call->send : &call->receive, scatters);
}

static void facing_root(const struct groups *groups, const struct vb_coll_call *call)
{
    const struct vb_team *remote = &groups->remote;
    if (call->kind == VB_BCAST) {
        if (groups->is_leader)
            vb_team_receive(remote, call->root, vb_block(&call->receive, 0));
        bcast(groups, vb_block(&call->receive, 0), 0);
    } else if (call->kind == VB_REDUCE) {
        struct vb_items total = reduce(groups, vb_block(&call->send, 0));
        if (groups->is_leader)
            vb_team_send(remote, call->root, total);
    } else if (is_large(groups, &groups->local)) {
        vb_pipeline_flow(join_pipeline(groups, call, call->root));
    } else if (call->kind == VB_GATHER || call->kind == VB_GATHERV) {
        vb_team_send(remote, call->root, vb_block(&call->send, 0));
    } else {
        vb_team_receive(remote, call->root, vb_block(&call->receive, 0));
    }
}

void vb_plan_intergroup(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                        const struct vb_coll_call *call)
{
    struct groups groups = {.layout = layout,
                            .local = vb_group_team(schedule, layout),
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
        as_root(&groups, call);
    else if (call->root != MPI_PROC_NULL)
        facing_root(&groups, call);
    vb_schedule_wait(schedule);
}
