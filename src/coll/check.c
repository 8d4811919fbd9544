// The checking mode. Before a collective, each rank tells each other what it is about to do. What
// any of them finds amiss then goes to all, so that all return the same error and none waits.
#include "boot/boot.h"
#include "boot/directory.h"
#include "coll/state.h"
#include "util/memory.h"
#include "util/setting.h"
#include <inttypes.h>

// It lives in the card, where other jobs can see it.
#define checks vb_own_address.checks_collectives
VB_SETTING(checks, "COLL_CHECK", VB_BOOLEAN, .uniform = true,
           .help = "Before each collective, compare the ranks' calls, and fail if they disagree on "
                   "the collective, root, operation or size. Slow. The same on all ranks.");

static bool all_jobs_check(const struct vb_group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        int id = vb_group_peer_id(group, rank);
        const struct vb_peer_address *card =
            id < vb_boot.size ? &vb_own_address : vb_directory_known_address(id);
        if (!card || !card->checks_collectives)
            return false;
    }
    return true;
}

bool vb_coll_is_checked(const struct vb_comm *comm)
{
    return checks && all_jobs_check(comm->group) && all_jobs_check(comm->remote);
}

// What one rank tells another.
struct intention {
    int32_t kind, form, algorithm, root;
    int32_t op, commutative, element;
    int32_t unused;
    int64_t sends, expects; // Bytes, between the two.
};

enum dispute { NONE, CALL, ALGORITHM, ROOT, OPERATION, ELEMENT, SIZE };

// Between the rank that found it and `other`.
struct finding {
    int32_t dispute, other;
    struct intention ours, theirs;
};

// Everybody in the communicator: of an intercommunicator, the low group and then the high one.
struct inquiry {
    int rank, size;
    int low_size; // 0 in an intracommunicator.
    struct intention *told, *heard;
    struct finding *findings;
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
            bytes += vb_data_bytes(vb_block(blocks, one_block ? 0 : index));
    return bytes;
}

static int64_t block_bytes(const struct vb_blocks *blocks, int index)
{
    return (blocks->counts ? blocks->counts[index] : blocks->count) *
           (blocks->types ? blocks->types[index] : blocks->type)->size;
}

static void size_up_rooted(struct intention *intention, const struct vb_shape *shape,
                           const struct vb_coll_call *call, int rank)
{
    bool outwards = call->kind != VB_GATHER && call->kind != VB_GATHERV && call->kind != VB_REDUCE;
    bool scatters = outwards && call->kind != VB_BCAST;
    const struct vb_blocks *at_root = scatters ? &call->send : &call->receive;
    const struct vb_blocks *at_others = outwards ? &call->receive : &call->send;
    if (call->root == (shape->remote_size ? MPI_ROOT : shape->rank))
        *(outwards ? &intention->sends : &intention->expects) = block_bytes(at_root, rank);
    if (call->root == rank)
        *(outwards ? &intention->expects : &intention->sends) =
            vb_is_in_place(at_others) ? block_bytes(at_root, rank) : block_bytes(at_others, 0);
}

// `rank` is in the remote group, if there is one.
static void size_up(struct intention *intention, const struct vb_shape *shape,
                    const struct vb_coll_call *call, int rank)
{
    const struct vb_blocks *send = &call->send, *receive = &call->receive;
    const struct vb_topology *topology = shape->topology;
    if (has_root(call->kind)) {
        size_up_rooted(intention, shape, call, rank);
    } else if (call->kind == VB_NEIGHBOR_ALLGATHER || call->kind == VB_NEIGHBOR_ALLTOALL) {
        intention->sends =
            neighbor_bytes(send, call->kind == VB_NEIGHBOR_ALLGATHER, topology->destinations,
                           topology->destination_count, rank);
        intention->expects =
            neighbor_bytes(receive, false, topology->sources, topology->source_count, rank);
    } else if (call->kind == VB_ALLGATHER || call->kind == VB_ALLGATHERV) {
        intention->sends =
            vb_is_in_place(send) ? block_bytes(receive, shape->rank) : block_bytes(send, 0);
        intention->expects = block_bytes(receive, rank);
    } else if (call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV) {
        intention->sends = block_bytes(vb_is_in_place(send) ? receive : send, rank);
        intention->expects = block_bytes(receive, rank);
    } else if (call->kind == VB_REDUCE_SCATTER && shape->remote_size) {
        intention->sends = intention->expects = vb_blocks_bytes(receive, shape->size);
    } else if (call->kind != VB_BARRIER) {
        intention->sends = block_bytes(receive, rank);
        intention->expects = block_bytes(receive, shape->rank);
    }
}

static struct intention intention_of(const struct vb_shape *shape, const struct vb_coll_call *call,
                                     enum vb_coll_form form)
{
    struct intention intention = {
        .kind = call->kind,
        .form = form,
        .algorithm = shape->spans_jobs ? 0 : (int32_t)vb_coll_settings[call->kind].choice,
        .root = has_root(call->kind) ? call->root : 0};
    if (call->op && intention.root != MPI_PROC_NULL) {
        intention.op = call->op->id;
        intention.commutative = call->op->commutative;
        intention.element = vb_op_is_user(call->op) ? 0 : call->receive.type->element;
    }
    return intention;
}

static bool is_high(const struct inquiry *inquiry, int member)
{
    return inquiry->low_size && member >= inquiry->low_size;
}

static int rank_in_group(const struct inquiry *inquiry, int member)
{
    return is_high(inquiry, member) ? member - inquiry->low_size : member;
}

static bool roots_agree(const struct inquiry *inquiry, int other)
{
    int ours = inquiry->told[other].root, theirs = inquiry->heard[other].root;
    if (!inquiry->low_size || !has_root(inquiry->told[other].kind) || other == inquiry->rank)
        return ours == theirs;
    if (is_high(inquiry, other) == is_high(inquiry, inquiry->rank))
        return ours >= 0 ? ours == theirs : theirs < 0 && (ours != MPI_ROOT || theirs != MPI_ROOT);
    if (ours < 0)
        return theirs >= 0;
    return theirs == (ours == rank_in_group(inquiry, other) ? MPI_ROOT : MPI_PROC_NULL);
}

static enum dispute dispute_with(const struct inquiry *inquiry, int other)
{
    const struct intention *ours = &inquiry->told[other], *theirs = &inquiry->heard[other];
    bool both_work = ours->root != MPI_PROC_NULL && theirs->root != MPI_PROC_NULL;
    if (ours->kind != theirs->kind || ours->form != theirs->form)
        return CALL;
    if (ours->algorithm != theirs->algorithm)
        return ALGORITHM;
    if (!roots_agree(inquiry, other))
        return ROOT;
    if (both_work && (ours->op != theirs->op || ours->commutative != theirs->commutative))
        return OPERATION;
    if (both_work && ours->element != theirs->element && ours->sends + ours->expects > 0)
        return ELEMENT;
    return ours->sends != theirs->expects ? SIZE : NONE;
}

// A dispute over the call explains one over sizes, so the earliest kind counts.
static bool outranks(enum dispute dispute, enum dispute other)
{
    return dispute != NONE && (other == NONE || dispute < other);
}

static int judge(void *argument)
{
    struct inquiry *inquiry = argument;
    struct finding *finding = &inquiry->findings[inquiry->rank];
    *finding = (struct finding){.dispute = NONE};
    for (int other = 0; other < inquiry->size; other++) {
        enum dispute dispute = dispute_with(inquiry, other);
        if (outranks(dispute, finding->dispute))
            *finding =
                (struct finding){dispute, other, inquiry->told[other], inquiry->heard[other]};
    }
    return MPI_SUCCESS;
}

static char *root_text(int root)
{
    if (root >= 0)
        return vb_format("gives root %d", root);
    return vb_format("gives root %s", root == MPI_ROOT ? "MPI_ROOT" : "MPI_PROC_NULL");
}

static char *deed(enum dispute dispute, const struct intention *intention, bool is_sender)
{
    static const char *const forms[] = {"a blocking", "a nonblocking", "a persistent"};
    const struct vb_menu *menu = &vb_menus[intention->kind];
    switch (dispute) {
    case CALL:
        return vb_format("calls %s %s", forms[intention->form], menu->name);
    case ALGORITHM:
        return vb_format("has its algorithm set to %s",
                         menu->algorithm_names[intention->algorithm]);
    case ROOT:
        return root_text(intention->root);
    case OPERATION:
        if (intention->op != VB_OP_USER)
            return vb_format("uses %s", vb_op_with_id(intention->op)->name);
        return vb_format("uses a user's %scommutative operation",
                         intention->commutative ? "" : "non-");
    case ELEMENT:
        return vb_format("reduces %s", vb_type_name(&vb_element_types[intention->element]));
    default:
        return is_sender ? vb_format("sends %" PRId64 " bytes", intention->sends)
                         : vb_format("expects %" PRId64 " bytes of it", intention->expects);
    }
}

static const char *group_text(const struct inquiry *inquiry, int member)
{
    return is_high(inquiry, member) == is_high(inquiry, inquiry->rank) ? "" : "remote ";
}

static int report(const struct inquiry *inquiry, int finder)
{
    static const char *const subjects[] = {
        [CALL] = "collective",     [ALGORITHM] = "algorithm", [ROOT] = "root",
        [OPERATION] = "operation", [ELEMENT] = "datatype",    [SIZE] = "size"};
    const struct finding *finding = &inquiry->findings[finder];
    char *one = deed(finding->dispute, &finding->ours, true);
    char *other = deed(finding->dispute, &finding->theirs, false);
    vb_failure_set("ranks disagree on the %s: %srank %d %s, but %srank %d %s. All ranks of a "
                   "communicator must make matching calls, in the same order.",
                   subjects[finding->dispute], group_text(inquiry, finder),
                   rank_in_group(inquiry, finder), one, group_text(inquiry, finding->other),
                   rank_in_group(inquiry, finding->other), other);
    free(one);
    free(other);
    return MPI_ERR_NOT_SAME;
}

static int conclude(void *argument)
{
    const struct inquiry *inquiry = argument;
    int finder = 0;
    for (int member = 1; member < inquiry->size; member++)
        if (outranks(inquiry->findings[member].dispute, inquiry->findings[finder].dispute))
            finder = member;
    return inquiry->findings[finder].dispute == NONE ? MPI_SUCCESS : report(inquiry, finder);
}

static void add_check(struct vb_schedule *schedule, int (*check)(void *), struct inquiry *inquiry)
{
    struct vb_action step = {.kind = VB_DO_CHECK, .to.buffer = (char *)inquiry, .check = check};
    vb_schedule_add(schedule, step);
}

static struct vb_team everybody(struct vb_schedule *schedule, const struct vb_shape *shape)
{
    struct vb_team team = vb_group_team(schedule, shape);
    team.size += shape->remote_size;
    if (shape->remote_size && !shape->is_low) {
        team.rank += shape->remote_size;
        team.shift = shape->size;
    }
    return team;
}

void vb_plan_check(struct vb_schedule *schedule, const struct vb_shape *shape,
                   const struct vb_coll_call *call, enum vb_coll_form form)
{
    struct vb_team team = everybody(schedule, shape);
    int64_t told_bytes = sizeof(struct intention), found_bytes = sizeof(struct finding);
    struct vb_data told = vb_team_bytes(&team, team.size * told_bytes);
    struct vb_data heard = vb_team_scratch_like(&team, told);
    struct vb_row findings = {vb_team_bytes(&team, team.size * found_bytes), team.size, NULL};
    struct inquiry *inquiry = (struct inquiry *)vb_team_bytes(&team, sizeof *inquiry).buffer;
    if (schedule->out_of_memory)
        vb_die("no memory is left for VERBATIM_COLL_CHECK.");
    *inquiry = (struct inquiry){.rank = team.rank,
                                .size = team.size,
                                .told = (struct intention *)told.buffer,
                                .heard = (struct intention *)heard.buffer,
                                .findings = (struct finding *)findings.data.buffer};
    if (shape->remote_size)
        inquiry->low_size = shape->is_low ? shape->size : shape->remote_size;
    for (int member = 0; member < team.size; member++) {
        inquiry->told[member] = intention_of(shape, call, form);
        if (!shape->remote_size || is_high(inquiry, member) != is_high(inquiry, team.rank))
            size_up(&inquiry->told[member], shape, call, rank_in_group(inquiry, member));
    }
    struct vb_blocks send = vb_blocks(told.buffer, told_bytes, vb_type_byte);
    struct vb_blocks receive = vb_blocks(heard.buffer, told_bytes, vb_type_byte);
    vb_plan_alltoall(&team, VB_BRUCK, &send, &receive);
    add_check(schedule, judge, inquiry);
    vb_plan_allgather(&team, VB_BRUCK, &findings, false);
    add_check(schedule, conclude, inquiry);
}
