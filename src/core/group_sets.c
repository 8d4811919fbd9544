// Groups made from groups, with members in the order that the standard gives.
#include "core/group.h"
#include "util/diagnostic.h"
#include "util/memory.h"

static bool has(struct vb_group *group, int id)
{
    return vb_group_rank_of(group, id) != MPI_UNDEFINED;
}

int vb_group_first_outsider(struct vb_group *part, struct vb_group *whole)
{
    for (int rank = 0; part != whole && rank < part->size; rank++)
        if (!has(whole, vb_group_peer_id(part, rank)))
            return rank;
    return MPI_UNDEFINED;
}

int vb_group_compare(struct vb_group *a, struct vb_group *b)
{
    if (a->size != b->size)
        return MPI_UNEQUAL;
    for (int rank = 0; a != b && rank < a->size; rank++)
        if (vb_group_peer_id(a, rank) != vb_group_peer_id(b, rank))
            return vb_group_first_outsider(a, b) == MPI_UNDEFINED ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_IDENT;
}

// Adds the members of `from` that are, or are not, in `filter`.
static void add_filtered(struct vb_group_builder *builder, const struct vb_group *from,
                         struct vb_group *filter, bool in_filter)
{
    for (int rank = 0; rank < from->size; rank++) {
        int id = vb_group_peer_id(from, rank);
        if (has(filter, id) == in_filter)
            vb_group_add(builder, id);
    }
}

struct vb_group *vb_group_union(struct vb_group *a, struct vb_group *b)
{
    struct vb_group_builder builder = {0};
    add_filtered(&builder, a, &vb_group_empty, false);
    add_filtered(&builder, b, a, false);
    return vb_group_finish(&builder, a->size ? a->session : b->session);
}

struct vb_group *vb_group_intersection(struct vb_group *a, struct vb_group *b)
{
    struct vb_group_builder builder = {0};
    add_filtered(&builder, a, b, true);
    return vb_group_finish(&builder, a->session);
}

struct vb_group *vb_group_difference(struct vb_group *a, struct vb_group *b)
{
    struct vb_group_builder builder = {0};
    add_filtered(&builder, a, b, false);
    return vb_group_finish(&builder, a->session);
}

static int check_rank(const struct vb_group *group, int rank)
{
    if (rank < 0 || rank >= group->size)
        return vb_fail(MPI_ERR_RANK, "rank %d is not in the group, which has %d members.", rank,
                       group->size);
    return MPI_SUCCESS;
}

// The ranks that a user's list or ranges name.
struct choice {
    struct vb_group *group;
    bool *chosen;
    struct vb_group_builder in_order;
};

static struct choice start_choice(struct vb_group *group)
{
    return (struct choice){.group = group, .chosen = vb_alloc_zeroed(group->size, sizeof(bool))};
}

static int choose(struct choice *choice, int rank)
{
    int error = check_rank(choice->group, rank);
    if (error)
        return error;
    if (choice->chosen[rank])
        return vb_fail(MPI_ERR_RANK, "rank %d is named twice. The ranks must be distinct.", rank);
    choice->chosen[rank] = true;
    vb_group_add(&choice->in_order, vb_group_peer_id(choice->group, rank));
    return MPI_SUCCESS;
}

static int choose_range(struct choice *choice, int first, int last, int stride)
{
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        return vb_fail(MPI_ERR_ARG, "a range with stride %d does not lead from %d to %d.", stride,
                       first, last);
    int error = MPI_SUCCESS;
    for (int64_t rank = first; !error && (stride > 0 ? rank <= last : rank >= last); rank += stride)
        error = choose(choice, (int)rank);
    return error;
}

static int choose_list(struct choice *choice, int count, const int *ranks)
{
    int error = MPI_SUCCESS;
    for (int at = 0; !error && at < count; at++)
        error = choose(choice, ranks[at]);
    return error;
}

static int choose_ranges(struct choice *choice, int count, int ranges[][3])
{
    int error = MPI_SUCCESS;
    for (int at = 0; !error && at < count; at++)
        error = choose_range(choice, ranges[at][0], ranges[at][1], ranges[at][2]);
    return error;
}

static int keep_chosen(struct choice *choice, int error, struct vb_group **made)
{
    if (error)
        free(choice->in_order.ids);
    else
        *made = vb_group_finish(&choice->in_order, choice->group->session);
    free(choice->chosen);
    return error;
}

static int keep_others(struct choice *choice, int error, struct vb_group **made)
{
    free(choice->in_order.ids);
    choice->in_order = (struct vb_group_builder){0};
    for (int rank = 0; !error && rank < choice->group->size; rank++)
        if (!choice->chosen[rank])
            vb_group_add(&choice->in_order, vb_group_peer_id(choice->group, rank));
    return keep_chosen(choice, error, made);
}

int vb_group_include(struct vb_group *group, int count, const int *ranks, struct vb_group **made)
{
    struct choice choice = start_choice(group);
    return keep_chosen(&choice, choose_list(&choice, count, ranks), made);
}

int vb_group_exclude(struct vb_group *group, int count, const int *ranks, struct vb_group **made)
{
    struct choice choice = start_choice(group);
    return keep_others(&choice, choose_list(&choice, count, ranks), made);
}

int vb_group_include_ranges(struct vb_group *group, int count, int ranges[][3],
                            struct vb_group **made)
{
    struct choice choice = start_choice(group);
    return keep_chosen(&choice, choose_ranges(&choice, count, ranges), made);
}

int vb_group_exclude_ranges(struct vb_group *group, int count, int ranges[][3],
                            struct vb_group **made)
{
    struct choice choice = start_choice(group);
    return keep_others(&choice, choose_ranges(&choice, count, ranges), made);
}

int vb_group_translate(struct vb_group *from, int count, const int *ranks, struct vb_group *to,
                       int *translated)
{
    for (int at = 0; at < count; at++) {
        int rank = ranks[at];
        if (rank != MPI_PROC_NULL && check_rank(from, rank))
            return MPI_ERR_RANK;
        translated[at] =
            rank == MPI_PROC_NULL ? rank : vb_group_rank_of(to, vb_group_peer_id(from, rank));
    }
    return MPI_SUCCESS;
}
