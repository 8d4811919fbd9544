// Barrier and broadcast.
#include "coll/algorithms.h"

void vb_plan_dissemination(const struct vb_team *team)
{
    static char token;
    struct vb_items sent = {&token, 1, vb_type_byte}, received = vb_team_bytes(team, 1);
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        vb_team_send(team, vb_team_around(team, (int)distance), sent);
        vb_team_receive_now(team, vb_team_around(team, (int)-distance), received);
    }
}

static void down_tree(const struct vb_team *team, int radix, struct vb_items data)
{
    struct vb_tree tree;
    vb_tree_init(&tree, team->rank, team->size, radix);
    if (tree.parent >= 0)
        vb_team_receive_now(team, tree.parent, data);
    for (int child = tree.child_count; child-- > 0;)
        vb_team_send(team, tree.children[child].member, data);
    vb_schedule_wait(team->schedule);
}

static void scatter_chunks(const struct vb_team *team, const struct vb_chunks *chunks)
{
    struct vb_tree tree;
    vb_tree_init(&tree, team->rank, team->size, 2);
    if (tree.parent >= 0)
        vb_team_receive_now(team, tree.parent, vb_chunks_at(chunks, team->rank, tree.size));
    for (int child = tree.child_count; child-- > 0;) {
        struct vb_branch branch = tree.children[child];
        vb_team_send_now(team, branch.member, vb_chunks_at(chunks, branch.member, branch.size));
    }
}

// The parts are cut from the packed bytes, since members may describe them by different types.
static void in_parts(const struct vb_team *team, enum vb_algorithm allgather, struct vb_items data)
{
    bool is_run = vb_type_is_run(data.type, data.count);
    struct vb_chunks chunks = {.parts = team->size};
    if (is_run)
        chunks.data = vb_run_as_bytes(data);
    else
        chunks.data = vb_team_bytes(team, vb_items_bytes(data));
    if (!is_run && team->rank == 0)
        vb_schedule_copy(team->schedule, chunks.data, data);
    scatter_chunks(team, &chunks);
    vb_plan_allgather(team, allgather, &chunks, true);
    if (!is_run && team->rank != 0)
        vb_schedule_copy(team->schedule, data, chunks.data);
}

void vb_plan_bcast(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items data,
                   int root)
{
    struct vb_team rooted = vb_team_rooted(team, root);
    algorithm = vb_resolve_algorithm(algorithm, VB_BCAST, team, vb_items_bytes(data));
    if (algorithm == VB_SCATTER_ALLGATHER)
        in_parts(&rooted, VB_BRUCK, data);
    else if (algorithm == VB_SCATTER_RING)
        in_parts(&rooted, VB_RING, data);
    else
        down_tree(&rooted, vb_radix_of(team, algorithm), data);
}
