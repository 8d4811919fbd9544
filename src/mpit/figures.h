// The statistics of any set of ranks, in a size that does not depend on how many those are.
#pragma once

#include "mpit/ranking.h"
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
    struct vb_figure calls, time, waiting, bytes;
};

// A step ends at a collective in which all ranks meet; or at each call that completes an exchange.
// The second suits more programs, but only if all their ranks make as many exchanges.
enum vb_step_kind { VB_COLLECTIVE_STEPS, VB_EXCHANGE_STEPS, VB_STEP_KINDS };
#define VB_STEPS_KEPT 256

struct vb_steps {
    struct vb_figure count, outside[VB_STEPS_KEPT];
};

// Times are in nanoseconds. A gauge's figure is its peak.
struct vb_stats {
    int ranks, lowest_rank;
    struct vb_figure *all; // What the rest point into.
    size_t count;
    struct vb_rank_figures {
        struct vb_figure elapsed, inside, outside;
        struct vb_figure waiting, moving; // They make up `inside`.
        struct vb_figure crowded;         // 1 where ranks outnumber processors.
        struct vb_figure good_links;      // 1 unless the rank is among `links`, or would be.
        struct vb_steps steps[VB_STEP_KINDS];
        struct vb_figure sizes[VB_TRAFFIC_KINDS][VB_SIZE_CLASSES];
    } * of_ranks;
    struct vb_function_figures *functions;
    struct vb_figure *counters; // As vb_counter_at() numbers them.

    //        name             numbers     weight     amounts
    // sites  vb_site_name()   function    time       waiting, ranks
    // pairs  the transport    rank, peer  bytes      messages
    // links  the port         rank, peer  link time  gigabits a second: reached, and stated
    struct vb_ranking sites, pairs, links;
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
