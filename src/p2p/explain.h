// Saying what this rank waits for, for mpirun's report on a hung job and for the correctness
// checker. All of it runs under all locks.
#pragma once

#include "boot/report.h"
#include "core/comm.h"
#include "core/request.h"
#include "p2p/awaited.h"

void vb_explain_waits(struct vb_report *report);

// As in boot/events.h: the same, and whether anything was sent since the notice.
void vb_explain_take_notice(void);
void vb_explain_rank(struct vb_report *report);

// Set by src/osc: tells the locks that this rank holds.
VB_EXTERN void (*vb_explain_windows)(struct vb_report *report);

// The kind of the wait, and its communicator, or that of its window or file.
void vb_explain_kind(struct vb_report *report, enum vb_wait_kind kind, const struct vb_comm *comm);

// The peers of the messages that are under way on it, or on any if `comm` is NULL. Those of
// collectives come first. False if there are none.
bool vb_explain_messages(struct vb_report *report, const struct vb_comm *comm);

// For a waiter's `explain`, with these subjects.
vb_explainer vb_explain_collective; // Its communicator.
vb_explainer vb_explain_probe;      // The envelope that it wants.
vb_explainer vb_explain_handles;    // struct vb_awaited_handles
vb_explainer vb_explain_by_text;    // What it waits for, which is no rank.

struct vb_awaited_handles {
    const MPI_Request *handles;
    int count;
    bool needs_one;
};
