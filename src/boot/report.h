// This rank's part of mpirun's report on a hung job.
#pragma once

#include "boot/wire.h"
#include "util/map.h"

// What kind of wait it is, for the advice. Of several, the last in this order counts.
enum vb_wait_kind {
    VB_WAITS_OTHERWISE,
    VB_WAITS_TO_SEND,
    VB_WAITS_TO_RECEIVE,
    VB_WAITS_MISMATCHED, // A receive and an unreceived message nearly match.
    VB_WAITS_FOR_EPOCH,  // In post-start-complete-wait.
    VB_WAITS_IN_COLLECTIVE,
    VB_WAITS_FOR_LOCK,
    VB_WAITS_TO_FINALIZE,
    VB_WAIT_KINDS
};

// The message VB_MPIRUN_REPORT has the call, its kind, the context and the name of its object, what
// else it waits for, the lines, how long nothing has moved, and whether it may go on by itself.
// Then come these, each with two numbers.
enum vb_report_item {
    VB_NEEDS_RANK,   // job, rank
    VB_NEEDS_ONE_OF, // job, rank: any one of these would end the wait
    VB_NEEDS_ANY_RANK,
    VB_NEEDS_LOCK, // window's context, target: it waits for all who hold that
    VB_HOLDS_LOCK,
    VB_REPORT_ITEMS
};

struct vb_report {
    const char *call; // NULL outside MPI.
    enum vb_wait_kind kind;
    uint64_t context;
    struct vb_bytes object; // With the tokens of util/call_site.h, as the lines may be.
    const char *awaited;    // What is no rank, such as "the file system"; or NULL.
    int64_t waited;
    bool is_moving; // Data is, or the wait needs no peer to make a call. So it is in no deadlock.
    bool may_go_on; // By another thread, or by giving up a loop of tests.
    int guesses; // How often the peers were taken from whatever is under way. They may be others.
    bool lists_alternatives; // While it is set, each peer that is named would end the wait alone.

    struct vb_map peers;
    struct vb_bytes items, lines;
    int line_count;
};

// A peer that the call waits for, by its id in boot/directory.h. Repeats are dropped.
void vb_report_peer(struct vb_report *report, int id);
void vb_report_item(struct vb_report *report, enum vb_report_item item, uint64_t first,
                    int64_t second);

// One line of detail, such as an unmatched message. Past the first few they are only counted.
void vb_report_line(struct vb_report *report, const char *format, ...) VB_PRINTF(2, 3);

// The same for a line that is costly to make: true if it has only been counted.
bool vb_report_skips_line(struct vb_report *report);

void vb_report_clear(struct vb_report *report);

// The message for mpirun.
struct vb_bytes vb_report_make(void (*describe)(struct vb_report *report));
