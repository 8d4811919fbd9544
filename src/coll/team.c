#include "coll/team.h"
#include "util/memory.h"

#define WINDOW 32

struct vb_team vb_team_rooted(const struct vb_team *team, int root)
{
    struct vb_team rooted = *team;
    rooted.rank = vb_team_around(team, -root);
    rooted.shift = (int)(((int64_t)team->shift + root) % team->size);
    return rooted;
}

static int peer_of(const struct vb_team *team, int member)
{
    int index = member - (team->size - team->shift);
    if (index < 0)
        index += team->size;
    if (!team->hosts)
        return team->first + index;
    return team->on_one_host ? vb_local_member(team->hosts, index)
                             : vb_host_leader(team->hosts, index);
}

static void add_message(struct vb_schedule *schedule, struct vb_action step, int64_t bytes)
{
    schedule->largest_message = vb_max(schedule->largest_message, bytes);
    if (bytes)
        vb_schedule_add(schedule, step);
}

void vb_team_send(const struct vb_team *team, int member, struct vb_items data)
{
    struct vb_action step = {.kind = VB_DO_SEND, .peer = peer_of(team, member), .from = data};
    add_message(team->schedule, step, vb_items_bytes(data));
}

void vb_team_receive(const struct vb_team *team, int member, struct vb_items data)
{
    struct vb_action step = {.kind = VB_DO_RECEIVE, .peer = peer_of(team, member), .to = data};
    add_message(team->schedule, step, vb_items_bytes(data));
}

void vb_team_send_now(const struct vb_team *team, int member, struct vb_items data)
{
    vb_team_send(team, member, data);
    vb_schedule_wait(team->schedule);
}

void vb_team_receive_now(const struct vb_team *team, int member, struct vb_items data)
{
    vb_team_receive(team, member, data);
    vb_schedule_wait(team->schedule);
}

void vb_team_throttle(const struct vb_team *team, int iteration)
{
    if (iteration % WINDOW == WINDOW - 1)
        vb_schedule_wait(team->schedule);
}

void vb_tree_init(struct vb_tree *tree, int rank, int size, int radix)
{
    int64_t stride = 1;
    tree->child_count = 0;
    for (; stride < size && rank % (stride * radix) == 0; stride *= radix) {
        int64_t end = vb_min(rank + stride * radix, size);
        for (int64_t child = rank + stride; child < end; child += stride)
            tree->children[tree->child_count++] =
                (struct vb_branch){(int)child, (int)vb_min(stride, size - child)};
    }
    tree->size = (int)vb_min(stride, size - rank);
    tree->parent = rank == 0 ? -1 : (int)(rank - rank % (stride * radix));
}

struct vb_fold vb_fold(const struct vb_team *team, int kept)
{
    struct vb_fold fold = {.size = 1 << (31 - __builtin_clz(team->size)), .kept = kept};
    fold.pairs = team->size - fold.size;
    fold.partner = team->rank < 2 * fold.pairs ? team->rank ^ 1 : -1;
    int position = vb_fold_position(&fold, team->rank);
    fold.position = vb_fold_member(&fold, position) == team->rank ? position : -1;
    return fold;
}

int vb_fold_member(const struct vb_fold *fold, int position)
{
    return vb_fold_position(fold, fold->kept) == position ? fold->kept
                                                          : vb_fold_first(fold, position);
}

int64_t *vb_chunk_starts(const struct vb_blocks *blocks, int count)
{
    int64_t *starts = vb_alloc_zeroed(count + 1, sizeof *starts);
    for (int index = 0; index < count; index++)
        starts[index + 1] =
            starts[index] + (blocks->counts ? blocks->counts[index] : blocks->count);
    return starts;
}
