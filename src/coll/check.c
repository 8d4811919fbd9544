// The checking mode. Before a collective, each rank tells each other what it is about to do. What
// any of them finds amiss then goes to all, so that all return the same error and none waits.
#include "boot/boot.h"
#include "boot/directory.h"
#include "coll/plan.h"
#include "coll/relay.h"
#include "core/comm.h"
#include "util/memory.h"
#include "util/setting.h"
#include <inttypes.h>

// It lives in the peer address, where other jobs can see it.
#define checks vb_own_address.checks_collectives
VB_SETTING(checks, "COLL_CHECK", VB_BOOLEAN, .uniform = true,
           .help = "Before each collective, compare the ranks' calls, and fail if they disagree on "
                   "the collective, root, operation or size. Slow. The same on all ranks.");

static bool all_jobs_check(const struct vb_group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        int id = vb_group_peer_id(group, rank);
        const struct vb_peer_address *address =
            id < vb_boot.size ? &vb_own_address : vb_directory_known_address(id);
        if (!address || !address->checks_collectives)
            return false;
    }
    return true;
}

bool vb_coll_is_checked(const struct vb_comm *comm)
{
    return checks && all_jobs_check(comm->group) && all_jobs_check(comm->remote);
}

// What one rank tells another.
struct signature {
    int32_t kind, form, algorithm, root;
    int32_t op, commutative, element;
    int32_t unused;
    int64_t sends, expects; // Bytes, between the two.
};

enum mismatch { NONE, CALL, ALGORITHM, ROOT, OPERATION, ELEMENT, SIZE };

struct mismatch_report {
    int32_t mismatch, finder, other;
    int32_t unused;
    struct signature ours, theirs;
};

// Everybody in the communicator: of an intercommunicator, the low group and then the high one.
struct comparison {
    int rank, size;
    int low_size; // 0 in an intracommunicator.
    struct signature *sent, *received;
    struct mismatch_report finding, heard; // The first that we know of, and another rank's.
};

static bool has_root(enum vb_coll_kind kind)
{
    return (kind >= VB_BCAST && kind <= VB_SCATTERV) || kind == VB_REDUCE;
}

static int64_t neighbor_bytes(const struct vb_blocks *blocks, bool one_block, const int *ranks,
                              int count, int rank)
{
    int64_t bytes = 0;
    for (int index = 0; index < count; index++)
        if (ranks[index] == rank)
            bytes += vb_items_bytes(vb_block(blocks, one_block ? 0 : index));
    return bytes;
}

static void set_rooted_sizes(struct signature *signature, const struct vb_comm_layout *layout,
                             const struct vb_coll_call *call, int rank)
{
    bool outwards = call->kind != VB_GATHER && call->kind != VB_GATHERV && call->kind != VB_REDUCE;
    bool scatters = outwards && call->kind != VB_BCAST;
    const struct vb_blocks *at_root = scatters ? &call->send : &call->receive;
    const struct vb_blocks *at_others = outwards ? &call->receive : &call->send;
    if (call->root == (layout->remote_size ? MPI_ROOT : layout->rank))
        *(outwards ? &signature->sends : &signature->expects) = vb_block_bytes(at_root, rank);
    if (call->root == rank)
        *(outwards ? &signature->expects : &signature->sends) = vb_is_in_place(at_others)
                                                                    ? vb_block_bytes(at_root, rank)
                                                                    : vb_block_bytes(at_others, 0);
}

// `rank` is in the remote group, if there is one.
static void set_sizes(struct signature *signature, const struct vb_comm_layout *layout,
                      const struct vb_coll_call *call, int rank)
{
    const struct vb_blocks *send = &call->send, *receive = &call->receive;
    const struct vb_topology *topology = layout->topology;
    if (has_root(call->kind)) {
        set_rooted_sizes(signature, layout, call, rank);
    } else if (call->kind == VB_NEIGHBOR_ALLGATHER || call->kind == VB_NEIGHBOR_ALLTOALL) {
        signature->sends =
            neighbor_bytes(send, call->kind == VB_NEIGHBOR_ALLGATHER, topology->destinations,
                           topology->destination_count, rank);
        signature->expects =
            neighbor_bytes(receive, false, topology->sources, topology->source_count, rank);
    } else if (call->kind == VB_ALLGATHER || call->kind == VB_ALLGATHERV) {
        signature->sends =
            vb_is_in_place(send) ? vb_block_bytes(receive, layout->rank) : vb_block_bytes(send, 0);
        signature->expects = vb_block_bytes(receive, rank);
    } else if (call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV) {
        signature->sends = vb_block_bytes(vb_is_in_place(send) ? receive : send, rank);
        signature->expects = vb_block_bytes(receive, rank);
    } else if (call->kind == VB_REDUCE_SCATTER && layout->remote_size) {
        signature->sends = signature->expects = vb_blocks_bytes(receive, layout->size);
    } else if (call->kind != VB_BARRIER) {
        signature->sends = vb_block_bytes(receive, rank);
        signature->expects = vb_block_bytes(receive, layout->rank);
    }
}

static struct signature signature_of(const struct vb_comm_layout *layout,
                                     const struct vb_coll_call *call, enum vb_coll_form form)
{
    struct signature signature = {
        .kind = call->kind,
        .form = form,
        .algorithm = layout->spans_jobs ? 0 : (int32_t)vb_coll_settings[call->kind].choice,
        .root = has_root(call->kind) ? call->root : 0};
    if (call->op && signature.root != MPI_PROC_NULL) {
        signature.op = call->op->id;
        signature.commutative = call->op->commutative;
        signature.element = vb_op_is_user(call->op) ? 0 : call->receive.type->element;
    }
    return signature;
}

static bool is_high(const struct comparison *comparison, int member)
{
    return comparison->low_size && member >= comparison->low_size;
}

static int rank_in_group(const struct comparison *comparison, int member)
{
    return is_high(comparison, member) ? member - comparison->low_size : member;
}

static bool roots_agree(const struct comparison *comparison, int other)
{
    int ours = comparison->sent[other].root, theirs = comparison->received[other].root;
    if (!comparison->low_size || !has_root(comparison->sent[other].kind) ||
        other == comparison->rank)
        return ours == theirs;
    if (is_high(comparison, other) == is_high(comparison, comparison->rank))
        return ours >= 0 ? ours == theirs : theirs < 0 && (ours != MPI_ROOT || theirs != MPI_ROOT);
    if (ours < 0)
        return theirs >= 0;
    return theirs == (ours == rank_in_group(comparison, other) ? MPI_ROOT : MPI_PROC_NULL);
}

static enum mismatch mismatch_with(const struct comparison *comparison, int other)
{
    const struct signature *ours = &comparison->sent[other], *theirs = &comparison->received[other];
    bool both_work = ours->root != MPI_PROC_NULL && theirs->root != MPI_PROC_NULL;
    if (ours->kind != theirs->kind || ours->form != theirs->form)
        return CALL;
    if (ours->algorithm != theirs->algorithm)
        return ALGORITHM;
    if (!roots_agree(comparison, other))
        return ROOT;
    if (both_work && (ours->op != theirs->op || ours->commutative != theirs->commutative))
        return OPERATION;
    if (both_work && ours->element != theirs->element && ours->sends + ours->expects > 0)
        return ELEMENT;
    return ours->sends != theirs->expects ? SIZE : NONE;
}

// A mismatch of the call explains one of sizes, so the earliest kind counts.
static bool precedes(enum mismatch mismatch, enum mismatch other)
{
    return mismatch != NONE && (other == NONE || mismatch < other);
}

static int find_mismatch(const struct vb_action *step)
{
    struct comparison *comparison = vb_step_state(step);
    struct mismatch_report *finding = &comparison->finding;
    *finding = (struct mismatch_report){.mismatch = NONE};
    for (int other = 0; other < comparison->size; other++) {
        enum mismatch mismatch = mismatch_with(comparison, other);
        if (precedes(mismatch, finding->mismatch))
            *finding = (struct mismatch_report){
                mismatch, comparison->rank,        other,
                0,        comparison->sent[other], comparison->received[other]};
    }
    return MPI_SUCCESS;
}

static int keep_first(const struct vb_action *step)
{
    struct comparison *comparison = vb_step_state(step);
    const struct mismatch_report *known = &comparison->finding, *heard = &comparison->heard;
    if (precedes(heard->mismatch, known->mismatch) ||
        (heard->mismatch == known->mismatch && heard->finder < known->finder))
        comparison->finding = *heard;
    return MPI_SUCCESS;
}

static char *root_text(int root)
{
    if (root >= 0)
        return vb_format("gives root %d", root);
    return vb_format("gives root %s", root == MPI_ROOT ? "MPI_ROOT" : "MPI_PROC_NULL");
}

static char *describe(enum mismatch mismatch, const struct signature *signature, bool is_sender)
{
    static const char *const forms[] = {"a blocking", "a nonblocking", "a persistent"};
    const struct vb_algorithm_list *list = &vb_algorithm_lists[signature->kind];
    switch (mismatch) {
    case CALL:
        return vb_format("calls %s %s", forms[signature->form], list->name);
    case ALGORITHM:
        return vb_format("has its algorithm set to %s",
                         list->algorithm_names[signature->algorithm]);
    case ROOT:
        return root_text(signature->root);
    case OPERATION:
        if (signature->op != VB_OP_USER)
            return vb_format("uses %s", vb_op_with_id(signature->op)->name);
        return vb_format("uses a user's %scommutative operation",
                         signature->commutative ? "" : "non-");
    case ELEMENT:
        return vb_format("reduces %s", vb_type_name(&vb_element_types[signature->element]));
    default:
        return is_sender ? vb_format("sends %" PRId64 " bytes", signature->sends)
                         : vb_format("expects %" PRId64 " bytes of it", signature->expects);
    }
}

static const char *group_text(const struct comparison *comparison, int member)
{
    return is_high(comparison, member) == is_high(comparison, comparison->rank) ? "" : "remote ";
}

static int report(const struct vb_action *step)
{
    static const char *const subjects[] = {
        [CALL] = "collective",     [ALGORITHM] = "algorithm", [ROOT] = "root",
        [OPERATION] = "operation", [ELEMENT] = "datatype",    [SIZE] = "size"};
    const struct comparison *comparison = vb_step_state(step);
    const struct mismatch_report *finding = &comparison->finding;
    if (finding->mismatch == NONE)
        return MPI_SUCCESS;
    char *one = describe(finding->mismatch, &finding->ours, true);
    char *other = describe(finding->mismatch, &finding->theirs, false);
    vb_failure_set("ranks disagree on the %s: %srank %d %s, but %srank %d %s. All ranks of a "
                   "communicator must make matching calls, in the same order.",
                   subjects[finding->mismatch], group_text(comparison, finding->finder),
                   rank_in_group(comparison, finding->finder), one,
                   group_text(comparison, finding->other),
                   rank_in_group(comparison, finding->other), other);
    free(one);
    free(other);
    return MPI_ERR_NOT_SAME;
}

static void spread_first_finding(const struct vb_team *team, struct comparison *comparison)
{
    struct vb_items known = {(char *)&comparison->finding, sizeof comparison->finding,
                             vb_type_byte};
    struct vb_items heard = {(char *)&comparison->heard, sizeof comparison->heard, vb_type_byte};
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        vb_team_send(team, vb_team_around(team, (int)distance), known);
        vb_team_receive_now(team, vb_team_around(team, (int)-distance), heard);
        vb_schedule_call(team->schedule, keep_first, comparison, 0, (struct vb_items){0});
    }
}

static void exchange_signatures(const struct vb_team *team, const struct vb_comm_layout *layout,
                                const struct comparison *comparison)
{
    struct vb_blocks send = vb_blocks(comparison->sent, sizeof(struct signature), vb_type_byte);
    struct vb_blocks receive = vb_blocks(comparison->received, send.count, vb_type_byte);
    struct vb_hosts hosts =
        layout->remote_size ? vb_hosts_assumed(team->rank, team->size) : layout->hosts;
    struct vb_exchange exchange = {*team, *team, &hosts, &hosts};
    team->schedule->is_bookkeeping = true;
    if (vb_is_large(layout, team->size) && vb_can_relay(&exchange, &send, &receive))
        vb_plan_relayed(&exchange, &send, &receive);
    else
        vb_plan_alltoall(team, VB_BRUCK, &send, &receive);
    team->schedule->is_bookkeeping = false;
}

static struct vb_team whole_team(struct vb_schedule *schedule, const struct vb_comm_layout *layout)
{
    struct vb_team team = vb_group_team(schedule, layout);
    team.size += layout->remote_size;
    if (layout->remote_size && !layout->is_low) {
        team.rank += layout->remote_size;
        team.shift = layout->size;
    }
    return team;
}

void vb_plan_check(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                   const struct vb_coll_call *call, enum vb_coll_form form)
{
    struct vb_team team = whole_team(schedule, layout);
    struct comparison *comparison = vb_schedule_alloc(schedule, 1, sizeof *comparison);
    *comparison = (struct comparison){
        .rank = team.rank,
        .size = team.size,
        .sent = vb_schedule_alloc(schedule, team.size, sizeof(struct signature)),
        .received = vb_schedule_alloc(schedule, team.size, sizeof(struct signature))};
    if (layout->remote_size)
        comparison->low_size = layout->is_low ? layout->size : layout->remote_size;
    for (int member = 0; member < team.size; member++) {
        comparison->sent[member] = signature_of(layout, call, form);
        if (!layout->remote_size || is_high(comparison, member) != is_high(comparison, team.rank))
            set_sizes(&comparison->sent[member], layout, call, rank_in_group(comparison, member));
    }
    exchange_signatures(&team, layout, comparison);
    vb_schedule_call(schedule, find_mismatch, comparison, 0, (struct vb_items){0});
    spread_first_finding(&team, comparison);
    vb_schedule_add(schedule, (struct vb_action){.kind = VB_DO_CHECK,
                                                 .to.buffer = (char *)comparison,
                                                 .function = report});
}
