#include "mpit/sites.h"
#include "util/call_site.h"
#include "util/clock.h"
#include "util/counter.h"
#include "util/map.h"
#include "util/memory.h"

// A sample is due after so much time in MPI on average. That grows with each, so that a short job
// has enough of them, and a long one pays under 1% of its time in MPI.
#define FIRST_PERIOD VB_MICROSECOND
#define LAST_PERIOD VB_MILLISECOND
#define PERIOD_GROWTH 256 // The samples in which it grows by a factor of e.

struct site {
    uintptr_t address;
    int function;
    double time, waiting;
};

static struct vb_map sites;
static const struct site *costliest = &(struct site){0};

static uint64_t costliest_address(void)
{
    return costliest->address;
}

static uint64_t costliest_time(void)
{
    return (uint64_t)costliest->time;
}

VB_COMPUTED_COUNTER(costliest_address, "stats_costliest_site", VB_LEVEL,
                    "The return address of the call site that has spent longest in MPI. Needs "
                    "VERBATIM_STATS=1.");
VB_COMPUTED_COUNTER(costliest_time, "stats_costliest_site_time", VB_LEVEL,
                    "The nanoseconds that the costliest call site has spent in MPI. Needs "
                    "VERBATIM_STATS=1.");

// By chance, since a regular pattern could keep step with the program's.
double vb_sites_sample(int64_t duration)
{
    static uint64_t state, period = FIRST_PERIOD;
    state = state * 6364136223846793005 + 1442695040888963407;
    if (vb_likely((int64_t)((state >> 32) * period >> 32) >= duration))
        return 0;
    double calls = duration < (int64_t)period ? (double)period / (double)duration : 1;
    period = vb_min((int64_t)(period + period / PERIOD_GROWTH), LAST_PERIOD);
    return calls;
}

void vb_sites_add(uintptr_t address, int function, double time, double waiting)
{
    struct vb_key key = {function, address};
    struct site *site = vb_map_get(&sites, key);
    if (!site) {
        site = vb_duplicate(&(struct site){.address = address, .function = function}, sizeof *site);
        vb_map_put(&sites, key, site);
    }
    site->time += time;
    site->waiting += waiting;
    if (site->time > costliest->time)
        costliest = site;
}

void vb_sites_rank(struct vb_ranking *ranking)
{
    size_t position = 0;
    for (const struct site *site; (site = vb_map_next(&sites, &position));)
        vb_ranking_add(ranking, (struct vb_entry){vb_format("%s", vb_site_name(site->address).text),
                                                  {site->function},
                                                  site->time,
                                                  {site->waiting, 1}});
}
