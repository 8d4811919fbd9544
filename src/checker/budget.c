#include "checker/budget.h"
#include "util/setting.h"

#define PERIOD (100 * VB_MILLISECOND)
#define MOST_SAVED (200 * VB_MILLISECOND)
#define MOST_SPENT VB_SECOND // One long wait must not end the checks for good.

static int64_t share = 10;
VB_SETTING(share, "CHECK_SHARE", VB_INTEGER, .min = 1, .max = 100,
           .help =
               "The percentage of a rank's time that the correctness checker may spend on each of "
               "holding calls, comparing long datatypes and following one-sided accesses. With 100 "
               "it leaves nothing out.");

bool vb_budget_allows(struct vb_budget *budget)
{
    int64_t now = vb_now_roughly() / PERIOD;
    budget->spent = vb_max(budget->spent - (now - budget->period) * (PERIOD / 100 * share), 0);
    budget->period = now;
    return budget->spent < MOST_SAVED || share == 100;
}

void vb_budget_charge(struct vb_budget *budget, int64_t began)
{
    budget->spent = vb_min(budget->spent + vb_now() - began, MOST_SPENT);
}
