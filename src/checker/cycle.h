// From the answers of some ranks to a deadlock among them, and its report.
#pragma once

#include "checker/wait_state.h"

struct vb_asked_rank {
    int rank;
    bool has_answered;
    struct vb_wait_state state;
    const struct vb_site *site;
    char *text;
    struct vb_bytes items;
    bool is_stuck; // As of the last vb_search_judge().
};

// This rank is the first.
struct vb_search {
    struct vb_asked_rank *ranks;
    int count;
    struct vb_map indexes; // From 1, by rank.
};

// Each deadlock has a rank that comes first in this order, and that one finds it. So a search takes
// all ranks before its own for running. The order is scrambled, so that few searches go far along
// a chain of waits.
bool vb_search_may_ask(int rank);

// NULL if it has not been asked.
struct vb_asked_rank *vb_search_asked(const struct vb_search *search, int rank);

enum vb_assumption {
    VB_UNASKED_RUN,
    VB_UNASKED_WAIT,
    VB_FORCED_WAITS_END, // And the unasked run.
};

// Sets each rank's `is_stuck`, and gives whether any is. It passes `want` the unasked ranks that
// the stuck ones depend on, or -1 for any; that may be NULL.
bool vb_search_judge(struct vb_search *search, enum vb_assumption assumption,
                     void (*want)(int rank));

// For a search in which this rank is stuck. It ends the job, or has the holds let go.
void vb_search_report(struct vb_search *search);
