#include "mpit/steps.h"
#include "boot/boot.h"
#include "core/comm.h"
#include "generated/calls.h"
#include <fnmatch.h>
#include <stdlib.h>

#define FEWEST_STEPS 8
#define MOST_STEPS_APART 2 // In a job that was ended early.
#define OUTLIERS 2         // Such as one rank reading the input, and another writing the output.

enum { POSTS = 1, COMPLETES = 2, MEETS = 4 };

static uint8_t roles[VB_CALLS];
static bool has_posted;
static double outside_at_step[VB_STEP_KINDS];

void vb_steps_start(void)
{
    static const struct {
        const char *names;
        int role;
    } patterns[] = {{"MPI_@(Barrier|Win_fence|Reduce_scatter?(_block)?(_c)|"
                     "@(All|Neighbor_all)@(reduce|gather|toall)?([vw])?(_c))",
                     POSTS | COMPLETES | MEETS},
                    {"MPI_@(Recv|Sendrecv?(_replace)|Probe|Mprobe|Win_wait|Bcast|Reduce|@(Gather|"
                     "Scatter)?(v))?(_c)",
                     POSTS | COMPLETES},
                    {"MPI_@(Wait|Test)?(all|any|some)", COMPLETES},
                    {"MPI_@(Start?(all)|I?([bsr])send*|Irecv*|Iall*|Ineighbor*|Ibarrier)", POSTS}};
    for (int function = 1; function < VB_CALLS; function++)
        for (size_t at = 0; at < VB_LENGTH(patterns) && !roles[function]; at++)
            if (fnmatch(patterns[at].names, vb_call_name(function), FNM_EXTMATCH) == 0)
                roles[function] = patterns[at].role;
}

// Reservoir sampling, with a hash of the step's number for chance.
static void end_step(struct vb_rank_figures *own, enum vb_step_kind kind)
{
    struct vb_steps *steps = &own->steps[kind];
    int64_t number = (int64_t)steps->count.sum++;
    uint64_t hash = (uint64_t)number * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    int64_t slot = number < VB_STEPS_KEPT
                       ? number
                       : (int64_t)((double)(int64_t)(hash >> 11) * 0x1p-53 * steps->count.sum);
    if (slot < VB_STEPS_KEPT)
        steps->outside[slot].sum = own->outside.sum - outside_at_step[kind];
    outside_at_step[kind] = own->outside.sum;
}

void vb_steps_note(struct vb_rank_figures *own, const struct vb_observation *call)
{
    int role = roles[call->function];
    has_posted |= role & POSTS;
    if (!(role & COMPLETES) || !has_posted)
        return;
    has_posted = false;
    end_step(own, VB_EXCHANGE_STEPS);
    const struct vb_comm *comm = (const struct vb_comm *)call->owner;
    if ((role & MEETS) && call->owner->kind == VB_KIND_COMM && comm->size == vb_boot.size)
        end_step(own, VB_COLLECTIVE_STEPS);
}

static int by_lag(const void *a, const void *b, void *ranks)
{
    const struct vb_figure *first = a, *second = b;
    double difference =
        (second->most.value - first->most.value) * *(int *)ranks - (second->sum - first->sum);
    return (difference > 0) - (difference < 0);
}

struct vb_straggling vb_steps_straggling(const struct vb_steps *steps, int ranks)
{
    double count = steps->count.least.value;
    if (count < FEWEST_STEPS || steps->count.most.value - count > MOST_STEPS_APART)
        return (struct vb_straggling){0};
    struct vb_steps sorted = *steps;
    int kept = (int)vb_min((int64_t)count, VB_STEPS_KEPT);
    qsort_r(sorted.outside, kept, sizeof *sorted.outside, by_lag, &ranks);
    struct vb_straggling found = {.steps = count, .ranks = {-1, -1, -1}};
    for (const struct vb_figure *step = sorted.outside + OUTLIERS; step < sorted.outside + kept;
         step++) {
        found.slowest += step->most.value / (kept - OUTLIERS);
        found.mean += step->sum / ranks / (kept - OUTLIERS);
        int *named = found.ranks;
        while (named + 1 < found.ranks + VB_LENGTH(found.ranks) && *named >= 0 &&
               *named != step->most.rank)
            named++;
        if (*named < 0)
            *named = step->most.rank;
    }
    return found;
}
