#include "coll/plan.h"
#include "coll/pipeline.h"
#include "coll/relay.h"
#include "coll/spans.h"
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

static void plan_rooted(const struct vb_team *team, const struct vb_hosts *hosts,
                        enum vb_algorithm algorithm, const struct vb_coll_call *call)
{
    bool scatters = call->kind == VB_SCATTER || call->kind == VB_SCATTERV;
    const struct vb_blocks *all = scatters ? &call->send : &call->receive;
    struct vb_items own = own_block(scatters ? &call->receive : &call->send, all, team->rank);
    if (algorithm != VB_PIPELINED) {
        (scatters ? vb_plan_scatter : vb_plan_gather)(team, algorithm, own, all, call->root);
        return;
    }
    struct vb_blocks alike = vb_blocks(NULL, own.count, own.type);
    struct vb_pipeline pipeline = {*team, hosts, call->root, scatters,
                                   VB_HAS_SIZE(call->kind) ? &alike : NULL};
    if (team->rank != call->root) {
        vb_plan_pipeline_member(&pipeline, own);
        return;
    }
    vb_plan_pipeline_root(&pipeline, all);
    struct vb_items home = vb_block(all, team->rank);
    vb_schedule_copy(team->schedule, scatters ? own : home, scatters ? home : own);
}

static void plan_allgather(const struct vb_team *team, const struct vb_hosts *hosts,
                           enum vb_algorithm algorithm, const struct vb_coll_call *call)
{
    struct vb_hosts order = algorithm == VB_TWO_LEVEL
                                ? vb_schedule_list_hosts(team->schedule, hosts)
                                : vb_hosts_in_blocks(team->rank, team->size, team->size);
    struct vb_chunks chunks = vb_chunks_open(team, &order, &call->receive);
    int position = vb_host_position(&order, order.ours) + order.local_rank;
    vb_schedule_copy(team->schedule, vb_chunks_at(&chunks, position, 1),
                     own_block(&call->send, &call->receive, team->rank));
    if (algorithm == VB_TWO_LEVEL)
        vb_plan_two_level_allgather(team->schedule, hosts, &chunks);
    else
        vb_plan_allgather(team, algorithm, &chunks, false);
    vb_chunks_close(team, &order, &chunks, &call->receive);
}

static void plan_reduce_scatter(const struct vb_team *team, enum vb_algorithm algorithm,
                                const struct vb_coll_call *call)
{
    int64_t *starts = call->receive.counts ? vb_chunk_starts(&call->receive, team->size) : NULL;
    struct vb_chunks own = {vb_operand(call), team->size, starts};
    own.data.count = starts ? starts[team->size] : team->size * call->receive.count;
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
    case VB_SCATTER:
    case VB_SCATTERV:
        plan_rooted(team, &layout->hosts, algorithm, call);
        break;
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
        plan_allgather(team, &layout->hosts, algorithm, call);
        break;
    case VB_ALLTOALL:
    case VB_ALLTOALLV:
        if (algorithm == VB_TWO_LEVEL)
            vb_plan_relayed(&(struct vb_exchange){*team, *team, &layout->hosts, &layout->hosts},
                            send, receive);
        else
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

// Where hosts have few ranks, a server has many peers, and Bruck's few rounds beat it.
#define MOST_SERVED_HOSTS 64

static bool relays(const struct vb_team *team, const struct vb_comm_layout *layout,
                   const struct vb_coll_call *call, enum vb_algorithm wanted)
{
    const struct vb_hosts *hosts = &layout->hosts;
    if (wanted != VB_TWO_LEVEL && (wanted != VB_AUTO || !vb_is_large(layout, layout->size)))
        return false;
    if (wanted == VB_AUTO && hosts->count / (hosts->size / hosts->count) > MOST_SERVED_HOSTS &&
        vb_resolve_algorithm(VB_AUTO, call->kind, team, deciding_bytes(layout, call)) == VB_BRUCK)
        return false;
    return vb_can_relay(&(struct vb_exchange){*team, *team, hosts, hosts}, &call->send,
                        &call->receive);
}

// A k-nomial tree holds whole subtrees' blocks, and knows nothing of hosts.
#define MOST_TREE_BYTES (2 * VB_MIB)

static bool pipelines(const struct vb_comm_layout *layout, const struct vb_coll_call *call)
{
    if (call->kind < VB_GATHER || call->kind > VB_SCATTERV || !vb_is_large(layout, layout->size))
        return false;
    return !VB_HAS_SIZE(call->kind) || vb_has_two_levels(layout) ||
           deciding_bytes(layout, call) > MOST_TREE_BYTES / layout->size;
}

static enum vb_algorithm decide(const struct vb_team *team, const struct vb_comm_layout *layout,
                                const struct vb_coll_call *call, enum vb_algorithm wanted)
{
    if (layout->remote_size)
        return VB_INTERGROUP;
    if (vb_takes_two_levels(layout, call, wanted))
        return VB_TWO_LEVEL;
    bool is_alltoall = call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV;
    if (is_alltoall && relays(team, layout, call, wanted == VB_SHARED ? VB_AUTO : wanted))
        return VB_TWO_LEVEL;
    if (wanted == VB_TWO_LEVEL || wanted == VB_SHARED)
        wanted = VB_AUTO;
    if (wanted == VB_AUTO && pipelines(layout, call))
        return VB_PIPELINED;
    enum vb_algorithm algorithm =
        vb_resolve_algorithm(wanted, call->kind, team, deciding_bytes(layout, call));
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
    else if (algorithm == VB_TWO_LEVEL && (call->kind == VB_BCAST || call->op))
        vb_plan_two_levels(schedule, &layout->hosts, call);
    else
        plan_by(&team, layout, algorithm, call);
    return algorithm;
}
