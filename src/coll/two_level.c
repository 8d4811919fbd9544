// Host-aware collectives: within each host, and between the hosts' leaders.
#include "coll/algorithms.h"
#include "util/memory.h"

struct levels {
    const struct vb_hosts *hosts;
    struct vb_team host, leaders;
    bool is_leader;
};

static struct levels levels_of(struct vb_schedule *schedule, const struct vb_hosts *hosts)
{
    return (struct levels){.hosts = hosts,
                           .host = vb_host_team(schedule, hosts),
                           .leaders = {.schedule = schedule,
                                       .rank = hosts->ours,
                                       .size = hosts->count,
                                       .hosts = hosts},
                           .is_leader = hosts->local_rank == 0};
}

static void host_bcast(const struct vb_team *host, struct vb_items data, int root)
{
    struct vb_action step = {.kind = VB_DO_HOST_BCAST, .peer = root, .to = data};
    if (host->schedule->shared)
        vb_schedule_add(host->schedule, step);
    else
        vb_plan_bcast(host, VB_AUTO, data, root);
}

static void host_reduce(const struct vb_team *host, struct vb_items own, struct vb_items result)
{
    struct vb_action step = {.kind = VB_DO_HOST_REDUCE, .from = own, .to = result};
    if (host->schedule->shared && !vb_op_is_user(host->schedule->op))
        vb_schedule_add(host->schedule, step);
    else
        vb_plan_reduce(host, VB_AUTO, own, result, 0);
}

static void bcast(const struct levels *levels, struct vb_items data, int root)
{
    int source = vb_host_of(levels->hosts, root);
    int local_root = source == levels->hosts->ours ? vb_local_rank_of(levels->hosts, root) : 0;
    if (local_root != 0)
        host_bcast(&levels->host, data, local_root);
    if (levels->is_leader)
        vb_plan_bcast(&levels->leaders, VB_AUTO, data, source);
    if (local_root == 0)
        host_bcast(&levels->host, data, 0);
}

static void reduce(const struct levels *levels, struct vb_items own, struct vb_items result,
                   int root)
{
    int target = vb_host_of(levels->hosts, root);
    int local_root = target == levels->hosts->ours ? vb_local_rank_of(levels->hosts, root) : -1;
    if (levels->is_leader && local_root != 0)
        result = vb_team_scratch_like(&levels->host, own);
    host_reduce(&levels->host, own, result);
    if (levels->is_leader)
        vb_plan_reduce(&levels->leaders, VB_AUTO, result, result, target);
    if (local_root > 0 && levels->is_leader)
        vb_team_send_now(&levels->host, local_root, result);
    else if (local_root > 0 && local_root == levels->host.rank)
        vb_team_receive_now(&levels->host, 0, result);
}

static void allreduce(const struct levels *levels, struct vb_items own, struct vb_items result)
{
    host_reduce(&levels->host, own, result);
    if (levels->is_leader)
        vb_plan_allreduce(&levels->leaders, VB_AUTO, result, result);
    host_bcast(&levels->host, result, 0);
}

void vb_plan_two_levels(struct vb_schedule *schedule, const struct vb_hosts *hosts,
                        const struct vb_coll_call *call)
{
    struct levels levels = levels_of(schedule, hosts);
    struct vb_items result = vb_block(&call->receive, 0);
    if (call->kind == VB_BCAST)
        bcast(&levels, result, call->root);
    else if (call->kind == VB_REDUCE)
        reduce(&levels, vb_operand(call), result, call->root);
    else
        allreduce(&levels, vb_operand(call), result);
}

static void allgather_as_leader(const struct levels *levels, const struct vb_chunks *chunks)
{
    const struct vb_hosts *hosts = levels->hosts;
    int first = vb_host_position(hosts, hosts->ours);
    for (int member = 1; member < hosts->local_size; member++)
        vb_team_receive(&levels->host, member, vb_chunks_at(chunks, first + member, 1));
    vb_schedule_wait(levels->host.schedule);
    int64_t *starts = vb_alloc_zeroed(hosts->count + 1, sizeof *starts);
    for (int host = 0; host < hosts->count; host++)
        starts[host] = vb_chunk_start(chunks, vb_host_position(hosts, host));
    starts[hosts->count] = chunks->data.count;
    struct vb_chunks by_host = {chunks->data, hosts->count, starts};
    vb_plan_allgather(&levels->leaders, VB_AUTO, &by_host, false);
    free(starts);
}

void vb_plan_two_level_allgather(struct vb_schedule *schedule, const struct vb_hosts *hosts,
                                 const struct vb_chunks *chunks)
{
    struct levels levels = levels_of(schedule, hosts);
    if (levels.is_leader)
        allgather_as_leader(&levels, chunks);
    else
        vb_team_send_now(
            &levels.host, 0,
            vb_chunks_at(chunks, vb_host_position(hosts, hosts->ours) + hosts->local_rank, 1));
    host_bcast(&levels.host, chunks->data, 0);
}

bool vb_takes_two_levels(const struct vb_comm_layout *layout, const struct vb_coll_call *call,
                         enum vb_algorithm wanted)
{
    if (!vb_has_two_levels(layout) ||
        (wanted != VB_AUTO && wanted != VB_TWO_LEVEL && wanted != VB_SHARED))
        return false;
    switch (call->kind) {
    case VB_BARRIER:
    case VB_BCAST:
        return true;
    case VB_REDUCE:
    case VB_ALLREDUCE:
        return layout->hosts.are_consecutive || call->op->commutative;
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
        return layout->hosts.are_consecutive || wanted == VB_TWO_LEVEL ||
               vb_is_large(layout, layout->size);
    default:
        return false;
    }
}
