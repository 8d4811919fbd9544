// Measures each rank's calls, and combines the ranks' figures for the summary at the end.
#pragma once

#include "core/call.h"
#include "util/counter.h"
#include <mpi.h>

struct vb_comm;

void vb_stats_start(void);
void vb_stats_enter(int64_t now);
void vb_stats_leave(const struct vb_observation *call, int64_t start, int64_t end);
// Before MPI_T starts a gauge's peak afresh.
void vb_stats_keep_peak(const struct vb_gauge *gauge);
// Rank 0 prints. With no communicator, or a broken one, it has only its own figures.
void vb_stats_report(struct vb_comm *all);
