#include "coll/plan.h"
#include "util/memory.h"
#include "util/setting_rules.h"

static struct vb_coll_call barrier_as_allreduce(struct vb_schedule *schedule)
{
    static const char token;
    schedule->op = vb_op_with_id(VB_OP_BOR);
    char *result = vb_schedule_scratch(schedule, 1, vb_type_byte).buffer;
    return vb_reduction_call(VB_ALLREDUCE, &token, result, 1, vb_type_byte, schedule->op, 0);
}

// What a rank sends to a gather, or receives from a scatter.
static struct vb_items own_block(const struct vb_blocks *own, const struct vb_blocks *all, int rank)
{
    return vb_is_in_place(own) ? vb_block(all, rank) : vb_block(own, 0);
}

// The size that vb_choose_algorithm() goes by.
static int64_t deciding_bytes(const struct vb_comm_layout *layout, const struct vb_coll_call *call)
{
    switch (call->kind) {
    case VB_GATHER:
        return vb_items_bytes(own_block(&call->send, &call->receive, layout->rank));
    case VB_SCATTER:
        return vb_items_bytes(own_block(&call->receive, &call->send, layout->rank));
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
    case VB_REDUCE_SCATTER:
        return vb_blocks_bytes(&call->receive, layout->size);
    case VB_BCAST:
    case VB_ALLTOALL:
    case VB_REDUCE:
    case VB_ALLREDUCE:
    case VB_SCAN:
    case VB_EXSCAN:
        return vb_blocks_bytes(&call->receive, 1);
    default:
        return 0;
    }
}

enum vb_algorithm vb_wanted_algorithm(const struct vb_comm_layout *layout,
                                      const struct vb_coll_call *call)
{
    const struct vb_coll_setting *setting = &vb_coll_settings[call->kind];
    const enum vb_algorithm *algorithms = vb_algorithm_lists[call->kind].algorithms;
    if (layout->spans_jobs || layout->remote_size)
        return VB_AUTO;
    if (setting->choice || !setting->rules)
        return algorithms[setting->choice];
    // Ranges go by one rank's block, or the mean of them, which is the same on all ranks.
    bool is_whole = call->kind == VB_ALLGATHER || call->kind == VB_ALLGATHERV ||
                    call->kind == VB_REDUCE_SCATTER;
    int64_t bytes = deciding_bytes(layout, call) / (is_whole ? layout->size : 1);
    int64_t measures[VB_MEASURES] = {bytes, layout->size, layout->hosts.count};
    return algorithms[vb_rules_choice(setting->rules, measures)];
}

static void plan_allgather(const struct vb_team *team, const struct vb_hosts *hosts,
                           enum vb_algorithm algorithm, const struct vb_coll_call *call)
{
    struct vb_chunks chunks = vb_chunks_open(team, &call->receive);
    vb_schedule_copy(team->schedule, vb_chunks_at(&chunks, team->rank, 1),
                     own_block(&call->send, &call->receive, team->rank));
    if (algorithm == VB_TWO_LEVEL)
        vb_plan_two_level_allgather(team->schedule, hosts, &chunks);
    else
        vb_plan_allgather(team, algorithm, &chunks, false);
    vb_chunks_close(team, &chunks, &call->receive);
}

static void plan_reduce_scatter(const struct vb_team *team, enum vb_algorithm algorithm,
                                const struct vb_coll_call *call)
{
    int64_t *starts = vb_chunk_starts(&call->receive, team->size, 1);
    struct vb_chunks own = {vb_operand(call), team->size, starts};
    own.data.count = starts[team->size];
    struct vb_items result = vb_chunks_at(&own, team->rank, 1);
    result.buffer = call->receive.buffer;
    vb_plan_reduce_scatter(team, algorithm, &own, result);
    free(starts);
}

static void plan_by(const struct vb_team *team, const struct vb_comm_layout *layout,
                    enum vb_algorithm algorithm, const struct vb_coll_call *call)
{
    const struct vb_blocks *send = &call->send, *receive = &call->receive;
    switch (call->kind) {
    case VB_BARRIER:
        vb_plan_dissemination(team);
        break;
    case VB_BCAST:
        vb_plan_bcast(team, algorithm, vb_block(receive, 0), call->root);
        break;
    case VB_GATHER:
    case VB_GATHERV:
        vb_plan_gather(team, algorithm, own_block(send, receive, team->rank), receive, call->root);
        break;
    case VB_SCATTER:
    case VB_SCATTERV:
        vb_plan_scatter(team, algorithm, own_block(receive, send, team->rank), send, call->root);
        break;
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
        plan_allgather(team, &layout->hosts, algorithm, call);
        break;
    case VB_ALLTOALL:
    case VB_ALLTOALLV:
        vb_plan_alltoall(team, algorithm, send, receive);
        break;
    case VB_REDUCE:
        vb_plan_reduce(team, algorithm, vb_operand(call), vb_block(receive, 0), call->root);
        break;
    case VB_ALLREDUCE:
        vb_plan_allreduce(team, algorithm, vb_operand(call), vb_block(receive, 0));
        break;
    case VB_REDUCE_SCATTER:
        plan_reduce_scatter(team, algorithm, call);
        break;
    case VB_SCAN:
    case VB_EXSCAN:
        vb_plan_scan(team, algorithm, vb_operand(call), vb_block(receive, 0),
                     call->kind == VB_EXSCAN);
        break;
    default:
        vb_plan_neighbors(team, layout->topology, call);
    }
}

static enum vb_algorithm decide(const struct vb_team *team, const struct vb_comm_layout *layout,
                                const struct vb_coll_call *call, enum vb_algorithm wanted)
{
    if (layout->remote_size)
        return VB_INTERGROUP;
    if (vb_takes_two_levels(layout, call, wanted))
        return VB_TWO_LEVEL;
    if (wanted == VB_TWO_LEVEL || wanted == VB_SHARED)
        wanted = VB_AUTO;
    enum vb_algorithm algorithm =
        vb_resolve_algorithm(wanted, call->kind, team, deciding_bytes(layout, call));
    bool is_alltoall = call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV;
    if (is_alltoall && algorithm == VB_LINEAR && vb_is_in_place(&call->send))
        return VB_PAIRWISE;
    return algorithm;
}

static bool rounds(const struct vb_coll_call *call)
{
    if (!call->op || vb_op_is_user(call->op) || call->root == MPI_PROC_NULL)
        return false;
    enum vb_element_group group = vb_elements[call->receive.type->element].group;
    return group == VB_GROUP_FLOATING || group == VB_GROUP_COMPLEX || group == VB_GROUP_PAIR;
}

enum vb_algorithm vb_plan(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                          const struct vb_coll_call *call, enum vb_algorithm wanted)
{
    schedule->op = call->op;
    schedule->ignores_settings = layout->spans_jobs;
    schedule->rounds = rounds(call);
    struct vb_team team = vb_group_team(schedule, layout);
    enum vb_algorithm algorithm = decide(&team, layout, call, wanted);
    struct vb_coll_call allreduce;
    if (call->kind == VB_BARRIER && algorithm != VB_DISSEMINATION) {
        allreduce = barrier_as_allreduce(schedule);
        call = &allreduce;
    }
    if (algorithm == VB_INTERGROUP)
        vb_plan_intergroup(schedule, layout, call);
    else if (algorithm == VB_TWO_LEVEL && call->kind != VB_ALLGATHER && call->kind != VB_ALLGATHERV)
        vb_plan_two_levels(schedule, &layout->hosts, call);
    else
        plan_by(&team, layout, algorithm, call);
    return algorithm;
}
