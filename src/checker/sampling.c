#include "checker/sampling.h"
#include "checker/budget.h"
#include "transport/peer.h"

#define ALWAYS_TAKEN 16

static struct vb_budget budget;

bool vb_sampling_takes(struct vb_site *site)
{
    if (vb_peers.failures || (!vb_budget_allows(&budget) && site->samples >= ALWAYS_TAKEN))
        return false;
    site->samples++;
    return true;
}

void vb_sampling_charge(int64_t began)
{
    vb_budget_charge(&budget, began);
}
