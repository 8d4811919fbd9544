#include "osc/members.h"
#include "osc/sync.h"
#include "osc/tree.h"

#define NEWS_OF_FAILURE (5 * VB_SECOND) // How long the launcher may take to tell all.

// A sum of enum vb_member_state; 0 if the member has failed.
static uint64_t state_of(struct vb_win *win, int member, enum vb_am_type type, int other)
{
    uint64_t state = 0;
    vb_operation_finish(vb_am_ask(vb_target_of(win, member), type, other, 0, &state, sizeof state));
    return state;
}

static void await_end_of(struct vb_win *win, int member, enum vb_am_type type,
                         enum vb_member_state state)
{
    for (int64_t start = vb_now(); state_of(win, member, type, member) & state;)
        vb_win_back_off(win, start);
}

bool vb_member_has_lost(struct vb_win *win, int member, int other)
{
    return state_of(win, member, VB_AM_STATE, other) & VB_STATE_HAS_LOST;
}

// Each starts behind itself, so that not all call on the same member at once.
static int member_after(const struct vb_win *win, int steps)
{
    return (win->rank + steps) % win->size;
}

void vb_members_check(struct vb_win *win)
{
    int64_t start = vb_now();
    while (win->is_large && !vb_win_failure(win) && vb_now() - start < NEWS_OF_FAILURE)
        vb_win_back_off(win, start);
    for (int steps = 1; !win->is_large && steps < win->size && !vb_win_failed_member(win); steps++)
        state_of(win, member_after(win, steps), VB_AM_STATE, 0);
}

void vb_members_disable_global(struct vb_win *win)
{
    for (int steps = 1; steps < win->size; steps++)
        await_end_of(win, member_after(win, steps), VB_AM_DISABLE_GLOBAL, VB_STATE_HOLDS_GLOBAL);
}

// A member that has failed cannot answer for its descendants.
static void await_subtree(struct vb_win *win, int member)
{
    if (member == win->rank)
        return;
    await_end_of(win, member, VB_AM_STATE, VB_STATE_MAY_ACCESS);
    if (vb_win_peer(win, member)->failure)
        VB_WIN_EACH_CHILD (child, member, win->size)
            await_subtree(win, child);
}

// Word passes up the tree, and windows then go from the top down. A member with no living ancestor
// does the root's work.
void vb_members_await_freeing(struct vb_win *win)
{
    VB_WIN_EACH_CHILD (child, win->rank, win->size)
        await_subtree(win, child);
    win->subtree_is_freeing = true;
    for (int ancestor = win->rank; ancestor != 0;) {
        ancestor = vb_win_parent_of(ancestor);
        await_end_of(win, ancestor, VB_AM_STATE, VB_STATE_HAS_WINDOW);
        if (!vb_win_peer(win, ancestor)->failure)
            return;
    }
    await_subtree(win, 0);
}
