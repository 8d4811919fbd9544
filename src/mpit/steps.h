// Cuts a rank's run into steps, and keeps how long it computed in a sample of them. Ranks that take
// the same steps keep the same sample, so the merged figures show who was late in each.
#pragma once

#include "core/call.h"
#include "mpit/figures.h"

void vb_steps_start(void);

// As a call begins, with `outside` up to date.
void vb_steps_note(struct vb_rank_figures *own, const struct vb_observation *call);

struct vb_straggling {
    double steps;
    double slowest, mean; // In a step, on average: the longest time outside MPI, and the mean.
    int ranks[3];         // Some that were the slowest, and then -1.
};

// Of merged figures. All zeros if the ranks took different steps, or too few.
struct vb_straggling vb_steps_straggling(const struct vb_steps *steps, int ranks);
