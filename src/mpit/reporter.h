// Questions and answers between the ranks that make a report. A rank answers from its progress,
// whatever its program does, and one that stays silent holds nobody up. All of this needs all
// locks.
#pragma once

#include "boot/wire.h"
#include "util/map.h"

enum vb_question {
    VB_ASK_PRESENCE,
    VB_ASK_FIGURES, // Answered after vb_gathering_offer().
    VB_ASK_TO_FOLLOW,
    VB_ASK_TO_END,
    VB_ASK_TIME,   // With an argument of 1, both sides spin for the next packet.
    VB_ASK_TOTALS, // These two as in mpit/trace.h.
    VB_ASK_CHUNK,
};

// Why the job ends early, as this rank first heard it. Until then nobody counts as silent unless it
// has failed.
VB_EXTERN struct vb_ending {
    enum vb_ending_cause { VB_NOT_ENDING, VB_BY_SIGTERM, VB_BY_ABORT, VB_BY_EXIT } cause;
    int rank;
} vb_ending;

// For how long a rank may be silent then.
VB_EXTERN int64_t vb_report_timeout;

// One report. A job makes at most one as it ends early, and one in MPI_Finalize.
struct vb_gathering {
    struct vb_map reporters; // By rank, those that have asked or been asked.
    struct vb_bytes offered;
    bool has_offered;
    int leader;        // One that has asked us to follow, or -1.
    bool is_over;      // We have been asked to end.
    bool is_abandoned; // It neither answers nor waits any more.
};
VB_EXTERN struct vb_gathering vb_early_gathering, vb_final_gathering;

// Another rank, as this one deals with it for one report; or this one itself.
struct vb_reporter {
    struct vb_gathering *gathering;
    int rank;
    enum vb_question question; // Our last.
    struct vb_bytes answer;
    bool is_answered, wants_figures, has_ended;
    int64_t heard_at;
    int64_t asked_at; // When we first asked since then, or 0.
};

// Runs for each question of the early gathering, if set.
VB_EXTERN void (*vb_asked_early)(void);

struct vb_reporter *vb_reporter_for(struct vb_gathering *gathering, int rank);
void vb_reporter_ask(struct vb_reporter *reporter, enum vb_question question, int64_t argument);
bool vb_reporter_is_silent(const struct vb_reporter *reporter);

// Both let go of the locks meanwhile, and return if the gathering is over. The first waits until
// each has answered or is silent, and the second until that one is silent.
void vb_reporters_await(struct vb_reporter *const *reporters, size_t count);
void vb_reporter_follow(struct vb_reporter *reporter);

// Takes over the answer to VB_ASK_FIGURES.
void vb_gathering_offer(struct vb_gathering *gathering, struct vb_bytes answer);
