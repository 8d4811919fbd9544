// Prefix reductions. Member 0's exclusive result is left untouched.
#include "coll/algorithms.h"

static void chain(const struct vb_team *team, struct vb_items own, struct vb_items result,
                  bool exclusive)
{
    struct vb_items through_us = own;
    if (team->rank > 0) {
        struct vb_items below = vb_team_scratch_like(team, own);
        through_us = exclusive ? vb_team_scratch_like(team, own) : result;
        vb_team_receive_now(team, team->rank - 1, below);
        vb_schedule_combine(team->schedule, through_us, below, own);
        if (exclusive)
            vb_schedule_copy(team->schedule, result, below);
    }
    if (team->rank + 1 < team->size)
        vb_team_send_now(team, team->rank + 1, through_us);
    if (!exclusive)
        vb_schedule_copy(team->schedule, result, through_us);
}

// After the round of a distance, `window` covers twice that many members, up to ourselves.
static void recursive_doubling(const struct vb_team *team, struct vb_items own,
                               struct vb_items result, bool exclusive)
{
    struct vb_schedule *schedule = team->schedule;
    struct vb_items below = vb_team_scratch_like(team, own), window = own;
    struct vb_items next_window = exclusive ? vb_team_scratch_like(team, own) : result;
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        if (team->rank + distance < team->size)
            vb_team_send(team, (int)(team->rank + distance), window);
        if (team->rank < distance)
            continue;
        vb_team_receive_now(team, (int)(team->rank - distance), below);
        vb_schedule_combine(schedule, next_window, below, window);
        window = next_window;
        if (exclusive && distance == 1)
            vb_schedule_copy(schedule, result, below);
        else if (exclusive)
            vb_schedule_combine(schedule, result, below, result);
    }
    if (!exclusive)
        vb_schedule_copy(schedule, result, window);
    vb_schedule_wait(schedule);
}

void vb_plan_scan(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                  struct vb_items result, bool exclusive)
{
    if (algorithm == VB_LINEAR)
        chain(team, own, result, exclusive);
    else
        recursive_doubling(team, own, result, exclusive);
}
