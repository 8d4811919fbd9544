// The statistics of any set of ranks, in a size that does not depend on how many those are.
#pragma once

#include "boot/wire.h"
#include "util/counter.h"

enum vb_traffic_kind { VB_SENDS, VB_COLLECTIVES, VB_ONE_SIDED, VB_TRAFFIC_KINDS };

// Class 0 is empty messages, class n those up to 4^(n+1) bytes, and the last class all the rest.
#define VB_SIZE_CLASSES 14

// One figure, over the ranks. Of ranks that tie, the lowest is named.
struct vb_figure {
    double sum;
    struct vb_extreme {
        double value;
        int rank;
    } most, least;
};

struct vb_function_figures {
    struct vb_figure calls, time, bytes;
};

// Times are in nanoseconds. A gauge's figure is its peak.
struct vb_stats {
    int ranks, lowest_rank;
    struct vb_figure *all; // What the rest point into.
    size_t count;
    struct vb_rank_figures {
        struct vb_figure elapsed, inside, outside;
        struct vb_figure sizes[VB_TRAFFIC_KINDS][VB_SIZE_CLASSES];
    } * of_ranks;
    struct vb_function_figures *functions;
    struct vb_figure *counters; // As vb_counter_at() numbers them.
};

// Of no rank.
struct vb_stats *vb_figures_new(void);
void vb_figures_free(struct vb_stats *stats);

// Makes figures whose sums are filled in those of one rank.
void vb_figures_attribute(struct vb_stats *stats, int rank);

struct vb_bytes vb_figures_encode(const struct vb_stats *stats);

// Adds the encoded figures of further ranks. Empty or malformed ones add nothing.
void vb_figures_add(struct vb_stats *stats, struct vb_reader encoded);

const struct vb_figure *vb_stats_counter(const struct vb_stats *stats, const char *name);
