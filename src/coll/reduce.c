// Reduce, allreduce and reduce-scatter. An allreduce leaves the same bits everywhere, because each
// element is computed either once, or by everyone from the same operands in the same order.
#include "coll/algorithms.h"
#include "coll/pairwise.h"
#include "util/memory.h"

// A result in the making. It starts in our own contribution, which is only read, and moves to
// `work` with the first thing that is combined into it.
struct partial {
    const struct vb_team *team;
    struct vb_items value, work;
    struct vb_items spare; // For what arrives. It has no type until it is needed.
};

static struct partial partial_in(const struct vb_team *team, struct vb_items own,
                                 struct vb_items work)
{
    return (struct partial){.team = team, .value = own, .work = work};
}

static struct vb_items spare_for(struct partial *partial, struct vb_items data)
{
    if (!partial->spare.type || partial->spare.count < data.count)
        partial->spare = vb_team_scratch_like(partial->team, data);
    return vb_items_part(partial->spare, 0, data.count);
}

// Combines a member's message with `ours` into `to`, after waiting for our sends too.
static void reduce_into(struct partial *partial, int member, struct vb_items ours,
                        struct vb_items to)
{
    const struct vb_team *team = partial->team;
    // A user's function overwrites its right operand. Swapping the two could change the bits.
    bool by_user = vb_op_is_user(team->schedule->op), in_place = ours.buffer == to.buffer;
    struct vb_items theirs = in_place || by_user ? spare_for(partial, to) : to;
    vb_team_receive_now(team, member, theirs);
    if (member < team->rank) {
        vb_schedule_combine(team->schedule, to, theirs, ours);
    } else if (by_user && in_place) {
        vb_schedule_combine(team->schedule, theirs, ours, theirs);
        vb_schedule_copy(team->schedule, to, theirs);
    } else {
        vb_schedule_combine(team->schedule, to, ours, theirs);
    }
}

static void reduce_from(struct partial *partial, int member)
{
    reduce_into(partial, member, partial->value, partial->work);
    partial->value = partial->work;
}

static void up_tree(const struct vb_team *team, int radix, struct vb_items own,
                    const struct vb_items *work)
{
    struct vb_tree tree;
    vb_tree_init(&tree, team->rank, team->size, radix);
    struct partial partial = partial_in(team, own, own);
    if (work || tree.child_count)
        partial.work = work ? *work : vb_team_scratch_like(team, own);
    for (int child = 0; child < tree.child_count; child++)
        reduce_from(&partial, tree.children[child].member);
    if (tree.parent >= 0)
        vb_team_send_now(team, tree.parent, partial.value);
    else
        vb_schedule_copy(team->schedule, partial.work, partial.value);
}

static void reduce_by_tree(const struct vb_team *team, int radix, struct vb_items own,
                           struct vb_items result, int root)
{
    bool is_root = team->rank == root;
    if (root == 0 || team->schedule->op->commutative) {
        struct vb_team rooted = vb_team_rooted(team, root);
        up_tree(&rooted, radix, own, is_root ? &result : NULL);
    } else if (team->rank == 0) {
        struct vb_items total = vb_team_scratch_like(team, own);
        up_tree(team, radix, own, &total);
        vb_team_send_now(team, root, total);
    } else {
        up_tree(team, radix, own, is_root ? &result : NULL);
        if (is_root)
            vb_team_receive_now(team, 0, result);
    }
}

// A binomial tree in the pairwise order. `work` has no type until it is needed, but at the root.
static void pass_up_within(struct partial *partial, struct vb_range range, int root)
{
    if (range.count == 1)
        return;
    const struct vb_team *team = partial->team;
    struct vb_range halves[2];
    vb_range_halve(range, halves);
    bool ours = vb_range_has(halves[1], team->rank);
    pass_up_within(partial, halves[ours], root);
    if (team->rank == vb_range_owner(range, root)) {
        if (!partial->work.type)
            partial->work = vb_team_scratch_like(team, partial->value);
        reduce_from(partial, vb_range_owner(halves[!ours], root));
    } else if (team->rank == vb_range_owner(halves[ours], root)) {
        vb_team_send_now(team, vb_range_owner(range, root), partial->value);
    }
}

static void reduce_pairwise(const struct vb_team *team, struct vb_items own, struct vb_items result,
                            int root)
{
    bool is_root = team->rank == root;
    struct partial partial = partial_in(team, own, is_root ? result : (struct vb_items){0});
    pass_up_within(&partial, (struct vb_range){0, team->size}, root);
    if (is_root)
        vb_schedule_copy(team->schedule, result, partial.value);
}

// False for a member who has handed its contribution to its partner.
static bool fold_in(struct partial *partial, const struct vb_fold *fold)
{
    if (fold->position < 0)
        vb_team_send_now(partial->team, fold->partner, partial->value);
    else if (fold->partner >= 0)
        reduce_from(partial, fold->partner);
    return fold->position >= 0;
}

static void fold_out(const struct vb_team *team, const struct vb_fold *fold, struct vb_items result)
{
    if (fold->position < 0)
        vb_team_receive_now(team, fold->partner, result);
    else if (fold->partner >= 0)
        vb_team_send_now(team, fold->partner, result);
}

static void double_whole(struct partial *partial, const struct vb_fold *fold)
{
    for (int bit = 1; bit < fold->size; bit *= 2) {
        int member = vb_fold_member(fold, fold->position ^ bit);
        vb_team_send(partial->team, member, partial->value);
        reduce_from(partial, member);
    }
}

// Nearest positions meet first, which keeps the order of the operands. So the part that a position
// ends with is its number with the bits reversed.
static int part_of(const struct vb_fold *fold, int position)
{
    int part = 0;
    for (int bit = 1; bit < fold->size; bit *= 2)
        part = 2 * part + ((position & bit) != 0);
    return part;
}

// `starts` cuts the data into a part for each position.
static void halve(struct partial *partial, const struct vb_fold *fold, const int64_t *starts)
{
    struct vb_chunks work = {partial->work, fold->size, starts};
    int part = part_of(fold, fold->position);
    for (int bit = 1, width = fold->size / 2; width > 0; bit *= 2, width /= 2) {
        struct vb_chunks value = {partial->value, fold->size, starts};
        int member = vb_fold_member(fold, fold->position ^ bit), kept = part & -width;
        vb_team_send(partial->team, member, vb_chunks_at(&value, kept ^ width, width));
        reduce_into(partial, member, vb_chunks_at(&value, kept, width),
                    vb_chunks_at(&work, kept, width));
        partial->value = partial->work;
    }
}

// Undoes the halving of `data`, at the position `root`, or everywhere if that is negative.
static void rejoin(const struct vb_team *team, const struct vb_fold *fold, struct vb_items data,
                   int root)
{
    struct vb_chunks chunks = {.data = data, .parts = fold->size};
    int part = part_of(fold, fold->position);
    for (int bit = fold->size / 2, width = 1; bit > 0; bit /= 2, width *= 2) {
        int member = vb_fold_member(fold, fold->position ^ bit), held = part & -width;
        bool leaving = root >= 0 && ((fold->position ^ root) & bit);
        if (root < 0 || leaving)
            vb_team_send(team, member, vb_chunks_at(&chunks, held, width));
        if (leaving)
            break;
        vb_team_receive_now(team, member, vb_chunks_at(&chunks, held ^ width, width));
    }
    vb_schedule_wait(team->schedule);
}

void vb_plan_reduce(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                    struct vb_items result, int root)
{
    algorithm = vb_resolve_algorithm(algorithm, VB_REDUCE, team, vb_items_bytes(own));
    if (algorithm == VB_BINOMIAL || team->size == 1) {
        reduce_pairwise(team, own, result, root);
        return;
    }
    if (algorithm == VB_KNOMIAL) {
        reduce_by_tree(team, vb_radix_of(team, algorithm), own, result, root);
        return;
    }
    struct vb_fold fold = vb_fold(team, root);
    if (team->rank != root && fold.position >= 0)
        result = vb_team_scratch_like(team, own);
    struct partial partial = partial_in(team, own, result);
    if (fold_in(&partial, &fold)) {
        halve(&partial, &fold, NULL);
        rejoin(team, &fold, result, vb_fold_position(&fold, root));
    }
}

// Passes partial results around the ring until each member has its own part, in `result`.
static void ring_reduce_scatter(const struct vb_team *team, const struct vb_chunks *own,
                                struct vb_items result)
{
    struct vb_items largest = vb_chunks_at(own, 0, 1);
    for (int member = 1; own->starts && member < team->size; member++)
        largest.count = vb_max(largest.count, vb_chunks_at(own, member, 1).count);
    struct vb_items spares[2] = {vb_team_scratch_like(team, largest),
                                 vb_team_scratch_like(team, largest)};
    struct vb_items passing = vb_chunks_at(own, vb_team_around(team, -1), 1);
    for (int round = 1; round < team->size; round++) {
        struct vb_items ours = vb_chunks_at(own, vb_team_around(team, -round - 1), 1);
        vb_team_send(team, vb_team_around(team, 1), passing);
        passing = vb_items_part(spares[round % 2], 0, ours.count);
        vb_team_receive_now(team, vb_team_around(team, -1), passing);
        vb_schedule_combine(team->schedule, passing, ours, passing);
    }
    vb_schedule_copy(team->schedule, result, passing);
}

static void allreduce_by_fold(const struct vb_team *team, bool halving, struct vb_items own,
                              struct vb_items result)
{
    struct vb_fold fold = vb_fold(team, 0);
    struct partial partial = partial_in(team, own, result);
    if (fold_in(&partial, &fold)) {
        if (halving) {
            halve(&partial, &fold, NULL);
            rejoin(team, &fold, result, -1);
        } else {
            double_whole(&partial, &fold);
        }
        vb_schedule_copy(team->schedule, result, partial.value);
    }
    fold_out(team, &fold, result);
}

void vb_plan_allreduce(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                       struct vb_items result)
{
    algorithm = vb_resolve_algorithm(algorithm, VB_ALLREDUCE, team, vb_items_bytes(own));
    if (algorithm == VB_RING) {
        struct vb_chunks parts = {.data = own, .parts = team->size};
        struct vb_chunks results = {.data = result, .parts = team->size};
        ring_reduce_scatter(team, &parts, vb_chunks_at(&results, team->rank, 1));
        vb_plan_allgather(team, VB_RING, &results, false);
    } else if (algorithm == VB_BINOMIAL || algorithm == VB_KNOMIAL) {
        up_tree(team, vb_radix_of(team, algorithm), own, &result);
        vb_plan_bcast(team, algorithm, result, 0);
    } else {
        allreduce_by_fold(team, algorithm == VB_REDUCE_SCATTER_ALLGATHER, own, result);
    }
}

// Sends the blocks that the halving left here to the one or two members who own them.
static void deliver(const struct vb_team *team, const struct vb_fold *fold,
                    const struct vb_chunks *totals, struct vb_items result)
{
    int part = part_of(fold, fold->position);
    for (int member = vb_fold_first(fold, part); member < vb_fold_first(fold, part + 1); member++)
        if (member == team->rank)
            vb_schedule_copy(team->schedule, result, vb_chunks_at(totals, member, 1));
        else
            vb_team_send(team, member, vb_chunks_at(totals, member, 1));
}

static void halving_reduce_scatter(const struct vb_team *team, const struct vb_chunks *own,
                                   struct vb_items result)
{
    struct vb_fold fold = vb_fold(team, 0);
    struct partial partial = partial_in(team, own->data, own->data);
    if (fold.position >= 0)
        partial.work = vb_team_scratch_like(team, own->data);
    if (fold_in(&partial, &fold)) {
        int64_t *starts = vb_alloc_zeroed(fold.size + 1, sizeof *starts);
        for (int position = 1; position <= fold.size; position++)
            starts[position] = vb_chunk_start(own, vb_fold_first(&fold, position));
        halve(&partial, &fold, starts);
        free(starts);
        deliver(team, &fold, &(struct vb_chunks){partial.value, own->parts, own->starts}, result);
    }
    int holder = vb_fold_member(&fold, part_of(&fold, vb_fold_position(&fold, team->rank)));
    if (holder != team->rank)
        vb_team_receive(team, holder, result);
    vb_schedule_wait(team->schedule);
}

void vb_plan_reduce_scatter(const struct vb_team *team, enum vb_algorithm algorithm,
                            const struct vb_chunks *own, struct vb_items result)
{
    if (algorithm == VB_RING)
        ring_reduce_scatter(team, own, result);
    else
        halving_reduce_scatter(team, own, result);
}
