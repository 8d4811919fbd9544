#include "checker/forced_wait.h"
#include "checker/budget.h"
#include "checker/call.h"
#include "p2p/wait.h"
#include "util/clock.h"
#include "util/setting.h"

#define ALL_PATIENCE 6 // Halvings, after which too little is left to find a deadlock in.
#define ALWAYS_HELD 3  // At each site.

static int64_t patience = 5 * VB_SECOND;
VB_SETTING(patience, "CHECK_PATIENCE", VB_DURATION,
           .help = "For how long the correctness checker holds a send until it is received, or a "
                   "collective until all have called it, to see if that deadlocks. 0 for never.");

static struct vb_list waits = VB_LIST_INIT(waits);

static struct vb_budget budget;

static bool is_over(struct vb_forced_wait *wait, int64_t since)
{
    int64_t waited = vb_now() - since;
    if (wait->is_met(wait, waited) || wait->is_released || vb_job_has_failure())
        return true;
    if (wait->is_needed || waited < patience >> wait->site->lost_patience)
        return false;
    wait->site->lost_patience = (int)vb_min(wait->site->lost_patience + 1, ALL_PATIENCE);
    return true;
}

// Holding takes the slack out of a loosely coupled program, which may make it several times slower.
static bool is_worthwhile(const struct vb_forced_wait *wait)
{
    return patience && wait->site->lost_patience < ALL_PATIENCE &&
           (wait->site->holds++ < ALWAYS_HELD || vb_budget_allows(&budget) || wait->is_urgent);
}

void vb_force_wait(struct vb_forced_wait *wait)
{
    if (wait->is_met(wait, 0) || !(wait->is_needed || is_worthwhile(wait)))
        return;
    int64_t since = vb_now();
    vb_end_burst();
    (wait->is_needed ? vb_list_append : vb_list_prepend)(&waits, &wait->link);
    VB_WAIT_UNTIL(&vb_main_endpoint, is_over(wait, since), .also = VB_ALL_ENDPOINTS,
                  .peer = wait->peer, .explain = wait->explain, .subject = wait->subject);
    vb_list_remove(&wait->link);
    if (!wait->is_needed)
        vb_budget_charge(&budget, since);
}

const struct vb_forced_wait *vb_current_forced_wait(void)
{
    return vb_list_is_empty(&waits) ? NULL : VB_CONTAINER(waits.next, struct vb_forced_wait, link);
}

void vb_forced_waits_release(void)
{
    VB_LIST_EACH (link, &waits) {
        struct vb_forced_wait *wait = VB_CONTAINER(link, struct vb_forced_wait, link);
        wait->is_released = !wait->is_needed;
        if (wait->is_released)
            wait->site->lost_patience = ALL_PATIENCE;
    }
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
}
