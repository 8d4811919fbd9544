// Before a collective, ranks tell each other what they are about to do. What any of them finds
// amiss then goes to all, so that all do the same about it and none waits.
#include "coll/check.h"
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

// Everybody in the communicator: of an intercommunicator, the low group and then the high one.
struct comparison {
    int rank, size;
    int low_size;          // 0 in an intracommunicator.
    char *sent, *received; // By member, the first `record_size` bytes of a signature.
    int64_t record_size;
    struct vb_call_signature own, previous; // Around the ring of members.
    struct vb_disagreement finding, heard;  // The first that we know of, and another rank's.
    struct vb_disagreement *result;
};

static bool is_high(const struct comparison *comparison, int member)
{
    return comparison->low_size && member >= comparison->low_size;
}

static int rank_in_group(const struct comparison *comparison, int member)
{
    return is_high(comparison, member) ? member - comparison->low_size : member;
}

static bool roots_agree(const struct comparison *comparison, const struct vb_disagreement *pair)
{
    int ours = pair->finders.root, theirs = pair->others.root, other = pair->other;
    if (!comparison->low_size || !vb_coll_has_root(pair->finders.kind) || other == comparison->rank)
        return ours == theirs;
    if (is_high(comparison, other) == is_high(comparison, comparison->rank))
        return ours >= 0 ? ours == theirs : theirs < 0 && (ours != MPI_ROOT || theirs != MPI_ROOT);
    if (ours < 0)
        return theirs >= 0;
    return theirs == (ours == rank_in_group(comparison, other) ? MPI_ROOT : MPI_PROC_NULL);
}

static enum vb_mismatch mismatch_of(const struct comparison *comparison,
                                    const struct vb_disagreement *pair)
{
    const struct vb_call_signature *ours = &pair->finders, *theirs = &pair->others;
    bool both_work = ours->root != MPI_PROC_NULL && theirs->root != MPI_PROC_NULL;
    if (ours->function != theirs->function || ours->kind != theirs->kind ||
        ours->form != theirs->form)
        return VB_OTHER_CALL;
    if (ours->algorithm != theirs->algorithm)
        return VB_OTHER_ALGORITHM;
    if (!roots_agree(comparison, pair))
        return VB_OTHER_ROOT;
    if (both_work && (ours->op != theirs->op || ours->commutative != theirs->commutative))
        return VB_OTHER_OPERATION;
    if (both_work && ours->element != theirs->element &&
        ours->bytes_sent + ours->bytes_expected > 0)
        return VB_OTHER_ELEMENT;
    if (ours->bytes_sent != theirs->bytes_expected)
        return VB_OTHER_SIZE;
    enum vb_likeness likeness = vb_signatures_compare(&ours->sends, &theirs->expects);
    return likeness == VB_SAME_TYPES     ? VB_NO_MISMATCH
           : likeness == VB_SAME_FORMATS ? VB_OTHER_TYPE_NAMES
                                         : VB_OTHER_SIGNATURE;
}

static bool precedes(enum vb_mismatch mismatch, enum vb_mismatch other)
{
    return mismatch != VB_NO_MISMATCH && (other == VB_NO_MISMATCH || mismatch < other);
}

static void compare(struct comparison *comparison, int other, const struct vb_call_signature *ours,
                    const struct vb_call_signature *theirs, bool is_pairwise)
{
    struct vb_disagreement pair = {0, comparison->rank, other, is_pairwise, *ours, *theirs};
    pair.mismatch = mismatch_of(comparison, &pair);
    if (precedes(pair.mismatch, comparison->finding.mismatch))
        comparison->finding = pair;
}

static int compare_with_all(const struct vb_action *step)
{
    struct comparison *comparison = vb_step_state(step);
    comparison->finding.mismatch = VB_NO_MISMATCH;
    struct vb_call_signature ours = {0}, theirs = {0};
    int64_t size = comparison->record_size;
    for (int other = 0; other < comparison->size; other++) {
        memcpy(&ours, comparison->sent + other * size, size);
        memcpy(&theirs, comparison->received + other * size, size);
        compare(comparison, other, &ours, &theirs, true);
    }
    return MPI_SUCCESS;
}

static int compare_with_previous(const struct vb_action *step)
{
    struct comparison *comparison = vb_step_state(step);
    compare(comparison, comparison->rank, &comparison->own, &comparison->own, true);
    compare(comparison, step->peer, &comparison->own, &comparison->previous, false);
    return MPI_SUCCESS;
}

static int keep_first(const struct vb_action *step)
{
    struct comparison *comparison = vb_step_state(step);
    const struct vb_disagreement *known = &comparison->finding, *heard = &comparison->heard;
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

char *vb_coll_describe(enum vb_mismatch mismatch, const struct vb_call_signature *signature,
                       bool is_sender)
{
    static const char *const forms[] = {"a blocking", "a nonblocking", "a persistent"};
    const struct vb_algorithm_list *list = &vb_algorithm_lists[signature->kind];
    switch (mismatch) {
    case VB_OTHER_CALL:
        return vb_format("calls %s %s", forms[signature->form], list->name);
    case VB_OTHER_ALGORITHM:
        return vb_format("has its algorithm set to %s",
                         list->algorithm_names[signature->algorithm]);
    case VB_OTHER_ROOT:
        return root_text(signature->root);
    case VB_OTHER_OPERATION:
        if (signature->op != VB_OP_USER)
            return vb_format("uses %s", vb_op_with_id(signature->op)->name);
        return vb_format("uses a user's %scommutative operation",
                         signature->commutative ? "" : "non-");
    case VB_OTHER_ELEMENT:
        return vb_format("reduces %s", vb_type_name(&vb_element_types[signature->element]));
    default:
        return is_sender ? vb_format("sends %" PRId64 " bytes", signature->bytes_sent)
                         : vb_format("expects %" PRId64 " bytes of it", signature->bytes_expected);
    }
}

static const char *group_text(const struct comparison *comparison, int member)
{
    return is_high(comparison, member) == is_high(comparison, comparison->rank) ? "" : "remote ";
}

static int report(const struct vb_action *step)
{
    static const char *const subjects[] = {
        [VB_OTHER_CALL] = "collective",  [VB_OTHER_ALGORITHM] = "algorithm",
        [VB_OTHER_ROOT] = "root",        [VB_OTHER_OPERATION] = "operation",
        [VB_OTHER_ELEMENT] = "datatype", [VB_OTHER_SIZE] = "size"};
    const struct comparison *comparison = vb_step_state(step);
    const struct vb_disagreement *finding = &comparison->finding;
    if (finding->mismatch == VB_NO_MISMATCH)
        return MPI_SUCCESS;
    char *one = vb_coll_describe(finding->mismatch, &finding->finders, true);
    char *other = vb_coll_describe(finding->mismatch, &finding->others, false);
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

static int give_result(const struct vb_action *step)
{
    const struct comparison *comparison = vb_step_state(step);
    *comparison->result = comparison->finding;
    return comparison->finding.mismatch ? MPI_ERR_NOT_SAME : MPI_SUCCESS;
}

#define BYTES_OF(variable) ((struct vb_items){(char *)&(variable), sizeof(variable), vb_type_byte})

// `conclude` may end the schedule.
static void spread_first_finding(const struct vb_team *team, struct comparison *comparison,
                                 vb_step_function *conclude)
{
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        vb_team_send(team, vb_team_around(team, (int)distance), BYTES_OF(comparison->finding));
        vb_team_receive_now(team, vb_team_around(team, (int)-distance),
                            BYTES_OF(comparison->heard));
        vb_schedule_call(team->schedule, keep_first, comparison, 0, (struct vb_items){0});
    }
    vb_schedule_add(team->schedule, (struct vb_action){.kind = VB_DO_CHECK,
                                                       .to.buffer = (char *)comparison,
                                                       .function = conclude});
}

static void exchange_signatures(const struct vb_team *team, const struct vb_comm_layout *layout,
                                const struct comparison *comparison)
{
    struct vb_blocks send = vb_blocks(comparison->sent, comparison->record_size, vb_type_byte);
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

static struct comparison *new_comparison(const struct vb_team *team,
                                         const struct vb_comm_layout *layout,
                                         struct vb_call_signature own)
{
    struct comparison *comparison = vb_schedule_alloc(team->schedule, 1, sizeof *comparison);
    *comparison = (struct comparison){.rank = team->rank, .size = team->size, .own = own};
    if (layout->remote_size)
        comparison->low_size = layout->is_low ? layout->size : layout->remote_size;
    return comparison;
}

static void plan_all_pairs(const struct vb_team *team, const struct vb_comm_layout *layout,
                           const struct vb_coll_call *call, struct comparison *comparison)
{
    int64_t size = comparison->record_size = comparison->own.function
                                                 ? sizeof comparison->own
                                                 : offsetof(struct vb_call_signature, sends);
    comparison->sent = vb_schedule_alloc(team->schedule, team->size, size);
    comparison->received = vb_schedule_alloc(team->schedule, team->size, size);
    for (int member = 0; member < team->size; member++) {
        struct vb_call_signature signature = comparison->own;
        if (!layout->remote_size || is_high(comparison, member) != is_high(comparison, team->rank))
            vb_call_signature_set_data(&signature, layout, call, rank_in_group(comparison, member));
        memcpy(comparison->sent + member * size, &signature, size);
    }
    exchange_signatures(team, layout, comparison);
    vb_schedule_call(team->schedule, compare_with_all, comparison, 0, (struct vb_items){0});
}

void vb_plan_check(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                   const struct vb_coll_call *call, enum vb_coll_form form)
{
    struct vb_team team = whole_team(schedule, layout);
    struct comparison *comparison =
        new_comparison(&team, layout, vb_call_signature_of(layout, call, form, 0));
    plan_all_pairs(&team, layout, call, comparison);
    spread_first_finding(&team, comparison, report);
}

// What is equal all around a ring is equal everywhere. So all ranks agree on whether more follows.
void vb_plan_comparison(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                        const struct vb_coll_call *call, int function,
                        struct vb_disagreement *result)
{
    struct vb_team team = whole_team(schedule, layout);
    struct comparison *comparison =
        new_comparison(&team, layout, vb_call_signature_of(layout, call, VB_BLOCKING, function));
    comparison->result = result;
    bool is_regular = vb_coll_is_regular(layout, call);
    if (is_regular)
        vb_call_signature_set_regular_data(&comparison->own, layout, call);
    comparison->previous = comparison->own;
    int previous = vb_team_around(&team, -1);
    if (team.size > 1) {
        vb_team_send(&team, vb_team_around(&team, 1), BYTES_OF(comparison->own));
        vb_team_receive_now(&team, previous, BYTES_OF(comparison->previous));
    }
    vb_schedule_call(schedule, compare_with_previous, comparison, previous, (struct vb_items){0});
    spread_first_finding(&team, comparison, give_result);
    if (is_regular)
        return;
    plan_all_pairs(&team, layout, call, comparison);
    spread_first_finding(&team, comparison, give_result);
}
