// What mpirun tells and asks a running rank. Set the callbacks before vb_boot_start(). They run
// from util/watch.h's poll set, under the lock.
#pragma once

#include "util/compiler.h"

struct vb_report;

VB_EXTERN struct vb_boot_events {
    // Under --with-ft. `id` is as in boot/directory.h; `cause` reads "was killed by signal 9".
    void (*peer_failed)(int id, const char *cause);
    // The job seems hung: say what this rank is doing, with the functions below.
    void (*describe)(struct vb_report *report);
    // The mpirun that this process started ends the job. vb_boot_start() sets it.
    void (*aborted)(int exit_code);
} vb_boot_events;

// The MPI function that the rank is in. Without it, the rank is said to be outside MPI.
void vb_report_call(struct vb_report *report, const char *name);

// A peer that the call waits for; a negative id stands for any source. Repeats are dropped.
void vb_report_awaits(struct vb_report *report, int id);

// One line of detail, such as an unmatched message. Past the first dozen they are only counted.
void vb_report_line(struct vb_report *report, const char *format, ...) VB_PRINTF(2, 3);
