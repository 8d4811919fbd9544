#include "checker/hold.h"
#include "p2p/wait.h"
#include "util/clock.h"
#include "util/setting.h"

#define ALL_PATIENCE 6 // Halvings, after which too little is left to find a deadlock in.

static int64_t patience = 5 * VB_SECOND;
VB_SETTING(patience, "CHECK_PATIENCE", VB_DURATION,
           .help = "For how long the correctness checker holds a send until it is received, or a "
                   "collective until all have called it, to see if that deadlocks. 0 for never.");

static struct vb_list holds = VB_LIST_INIT(holds);

static bool is_over(struct vb_hold *hold, int64_t since)
{
    int64_t waited = vb_now() - since;
    if (hold->is_met(hold, waited) || hold->is_released || vb_peers.failures)
        return true;
    if (hold->is_needed || waited < patience >> hold->site->lost_patience)
        return false;
    hold->site->lost_patience = (int)vb_min(hold->site->lost_patience + 1, ALL_PATIENCE);
    return true;
}

void vb_hold(struct vb_hold *hold)
{
    if (hold->is_met(hold, 0) ||
        (!hold->is_needed && (!patience || hold->site->lost_patience == ALL_PATIENCE)))
        return;
    int64_t since = vb_now();
    vb_end_burst();
    (hold->is_needed ? vb_list_append : vb_list_prepend)(&holds, &hold->link);
    VB_WAIT_UNTIL(&vb_main_endpoint, is_over(hold, since), .also = VB_ALL_ENDPOINTS,
                  .peer = hold->peer, .explain = hold->explain, .subject = hold->subject);
    vb_list_remove(&hold->link);
}

const struct vb_hold *vb_current_hold(void)
{
    return vb_list_is_empty(&holds) ? NULL : VB_CONTAINER(holds.next, struct vb_hold, link);
}

void vb_holds_release(void)
{
    VB_LIST_EACH (link, &holds) {
        struct vb_hold *hold = VB_CONTAINER(link, struct vb_hold, link);
        hold->is_released = !hold->is_needed;
        if (hold->is_released)
            hold->site->lost_patience = ALL_PATIENCE;
    }
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
}
