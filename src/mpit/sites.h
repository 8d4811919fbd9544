// The time in MPI by the place in the program that made the call. All is under all locks.
#pragma once

#include "mpit/ranking.h"

// Finding a site takes microseconds, so short calls are sampled, the longer the likelier. Gives how
// many calls this one is to stand for, or 0.
double vb_sites_sample(int64_t duration);

// `address` is from vb_call_site().
void vb_sites_add(uintptr_t address, int function, double time, double waiting);

// Adds them to a ranking, as mpit/figures.h describes it.
void vb_sites_rank(struct vb_ranking *ranking);
