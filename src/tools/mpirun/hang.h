// The report on a hung job, within the controller. hang.c collects what the ranks and their agents
// answer. Each file calls only those that follow it here.
#pragma once

#include "boot/report.h"
#include "tools/mpirun/controller.h"

// Each running rank has one while a report is made.
struct hang_report {
    // As in struct vb_report. The texts are never NULL.
    bool is_asked, has_answered;
    char *call, *object, *awaited, *lines;
    enum vb_wait_kind kind;
    uint64_t context;
    bool may_go_on;
    bool is_lasting; // The wait began before any rank was asked, so all such waits overlap.
    struct vb_bytes items;

    bool has_stack;
    char *stack, *further_threads;

    // What hang_waits.c makes of the items.
    int node;
    struct rank_set {
        struct rank **ranks;
        int count;
    } needs, alternatives;
    const struct rank_set *holders; // Of the lock that it wants, or NULL.
    bool needs_any_rank, needs_other_job;
    bool is_awaited;            // In a lasting wait.
    struct rank *next_in_cycle; // Or NULL.
};

#define EACH_RUNNING_RANK(each)                                                                    \
    for (struct job **job = jobs; job < jobs + job_count; job++)                                   \
        for (struct rank * (each) = (*job)->ranks; (each) < (*job)->ranks + (*job)->size;          \
             (each)++)                                                                             \
            if (!(each)->has_ended)

// Those that have started or ended meanwhile are left out.
#define EACH_REPORTED_RANK(each)                                                                   \
    EACH_RUNNING_RANK (each)                                                                       \
        if ((each)->report)

// hang_groups.c: the ranks, with those merged that are in one call and have one stack.
void hang_print_groups(struct vb_bytes *text);

// hang_advice.c: what the waits come to. `in_cycle` may be NULL.
void hang_print_advice(struct vb_bytes *text, struct rank *in_cycle);

// hang_waits.c
struct rank *hang_waits_connect(void); // Returns a rank in a deadlock's cycle, or NULL.
void hang_waits_forget(void);
bool rank_is_starting(const struct rank *rank);

// rank_set.c
void rank_set_add(struct rank_set *set, struct rank *rank);
// "rank 3", "ranks 0-6, 8, 10-998 by 2". It sorts the set and drops repeats.
void rank_set_print(struct vb_bytes *text, struct rank_set *set);
void rank_print(struct vb_bytes *text, struct rank *rank);
