// The job's figures, combined over the ranks. summary.c prints them, and advice.c what they point
// to.
#pragma once

#include "util/counter.h"
#include <stdio.h>

enum vb_traffic_kind { VB_SENDS, VB_COLLECTIVES, VB_ONE_SIDED, VB_TRAFFIC_KINDS };

// Class 0 is empty messages, class n those up to 4^(n+1) bytes, and the last class all the rest.
#define VB_SIZE_CLASSES 14

// One figure, over the ranks. `extreme` is laid out as MPI_DOUBLE_INT.
struct vb_figure {
    double sum;
    struct vb_extreme {
        double value;
        int rank;
    } most, least;
};

// Times are in nanoseconds. A gauge's figure is its peak.
struct vb_stats {
    int ranks;
    const struct vb_figure *elapsed, *inside, *outside;
    const struct vb_figure *calls, *times, *bytes; // By function.
    const struct vb_figure *sizes[VB_TRAFFIC_KINDS];
    const struct vb_figure *counters; // As vb_counter_at() numbers them.
};

const struct vb_figure *vb_stats_counter(const struct vb_stats *stats, const char *name);
void vb_summary_print(FILE *out, const struct vb_stats *stats);
void vb_advice_print(FILE *out, const struct vb_stats *stats);

// "1.50 s", "12.0 ms": use as `vb_time_text(nanoseconds).text` within one expression.
struct vb_time_text {
    char text[24];
} vb_time_text(double nanoseconds);
