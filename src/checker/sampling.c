// Time is granted once a period, so that what is followed comes in spells, which the ranks of a
// host have together.
#include "checker/sampling.h"
#include "transport/peer.h"
#include "util/setting.h"

#define PERIOD (100 * VB_MILLISECOND)
#define MOST_SAVED (200 * VB_MILLISECOND)
#define ALWAYS_TAKEN 16

static int64_t share = 10;
VB_SETTING(share, "CHECK_RMA_SHARE", VB_INTEGER, .min = 1, .max = 100,
           .help = "The percentage of a rank's time that the correctness checker may spend on "
                   "following its one-sided accesses. With 100 it follows all of them.");

static int64_t credit = MOST_SAVED, period;

bool vb_sampling_takes(struct vb_site *site)
{
    int64_t now = vb_now_roughly() / PERIOD;
    if (now != period)
        credit = vb_min(credit + (now - period) * (PERIOD / 100 * share), MOST_SAVED);
    period = now;
    if (vb_peers.failures || (credit <= 0 && site->samples >= ALWAYS_TAKEN && share < 100))
        return false;
    site->samples++;
    return true;
}

void vb_sampling_charge(int64_t began)
{
    credit -= vb_now() - began;
}
