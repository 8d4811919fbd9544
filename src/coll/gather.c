// Gather and scatter, which are each other run backwards.
#include "coll/algorithms.h"

static void copy_either_way(const struct vb_team *team, struct vb_items one, struct vb_items other,
                            bool into_one)
{
    vb_schedule_copy(team->schedule, into_one ? one : other, into_one ? other : one);
}

void vb_plan_linear(const struct vb_team *team, const struct vb_blocks *all, bool sending)
{
    for (int index = 0; index < team->size; index++) {
        int member = vb_team_around(team, index);
        if (member != team->rank)
            (sending ? vb_team_send : vb_team_receive)(team, member, vb_block(all, member));
        vb_team_throttle(team, index);
    }
}

static void linear(const struct vb_team *team, struct vb_items own, const struct vb_blocks *all,
                   int root, bool scattering)
{
    if (team->rank == root) {
        vb_plan_linear(team, all, scattering);
        copy_either_way(team, own, vb_block(all, root), scattering);
    } else {
        (scattering ? vb_team_receive : vb_team_send)(team, root, own);
    }
    vb_schedule_wait(team->schedule);
}

static struct vb_items blocks_from(const struct vb_blocks *all, int first, int count)
{
    struct vb_items data = vb_block(all, first);
    data.count *= count;
    return data;
}

// Our place in the tree, and the blocks of our subtree in the order of the rooted team.
struct subtree {
    struct vb_team team;
    struct vb_tree tree;
    struct vb_chunks chunks;
};

static void subtree_init(struct subtree *subtree, const struct vb_team *team, int radix,
                         struct vb_items own, const struct vb_blocks *all, int root)
{
    subtree->team = vb_team_rooted(team, root);
    vb_tree_init(&subtree->tree, subtree->team.rank, team->size, radix);
    int size = subtree->tree.size;
    subtree->chunks = (struct vb_chunks){.data = own, .parts = size};
    if (team->rank == root && root == 0)
        subtree->chunks.data = blocks_from(all, 0, size);
    else if (size > 1)
        subtree->chunks.data = vb_team_bytes(team, size * vb_items_bytes(own));
}

static struct vb_items branch_data(const struct subtree *subtree, int child)
{
    struct vb_branch branch = subtree->tree.children[child];
    return vb_chunks_at(&subtree->chunks, branch.member - subtree->team.rank, branch.size);
}

// Between the root's chunks and its buffer, but for its own block.
static void rotate(const struct subtree *subtree, const struct vb_blocks *all, int root,
                   bool into_chunks)
{
    const struct vb_team *team = &subtree->team;
    int above = team->size - root - 1;
    copy_either_way(team, vb_chunks_at(&subtree->chunks, 1, above),
                    blocks_from(all, root + 1, above), into_chunks);
    copy_either_way(team, vb_chunks_at(&subtree->chunks, 1 + above, root),
                    blocks_from(all, 0, root), into_chunks);
}

void vb_plan_gather(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                    const struct vb_blocks *all, int root)
{
    if (algorithm == VB_LINEAR) {
        linear(team, own, all, root, false);
        return;
    }
    struct subtree subtree;
    subtree_init(&subtree, team, vb_radix_of(team, algorithm), own, all, root);
    for (int child = 0; child < subtree.tree.child_count; child++)
        vb_team_receive(&subtree.team, subtree.tree.children[child].member,
                        branch_data(&subtree, child));
    bool is_root = team->rank == root;
    vb_schedule_copy(team->schedule,
                     is_root ? vb_block(all, root) : vb_chunks_at(&subtree.chunks, 0, 1), own);
    vb_schedule_wait(team->schedule);
    if (is_root)
        rotate(&subtree, all, root, false);
    else
        vb_team_send_now(&subtree.team, subtree.tree.parent, subtree.chunks.data);
}

void vb_plan_scatter(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                     const struct vb_blocks *all, int root)
{
    if (algorithm == VB_LINEAR) {
        linear(team, own, all, root, true);
        return;
    }
    struct subtree subtree;
    subtree_init(&subtree, team, vb_radix_of(team, algorithm), own, all, root);
    bool is_root = team->rank == root;
    if (is_root)
        rotate(&subtree, all, root, true);
    else
        vb_team_receive_now(&subtree.team, subtree.tree.parent, subtree.chunks.data);
    for (int child = subtree.tree.child_count; child-- > 0;)
        vb_team_send(&subtree.team, subtree.tree.children[child].member,
                     branch_data(&subtree, child));
    vb_schedule_copy(team->schedule, own,
                     is_root ? vb_block(all, root) : vb_chunks_at(&subtree.chunks, 0, 1));
    vb_schedule_wait(team->schedule);
}
