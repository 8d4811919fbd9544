// What mpirun tells and asks a running rank. Set the callbacks before vb_boot_start(). They run
// from util/watch.h's poll set, under the lock.
#pragma once

#include "util/compiler.h"

struct vb_report;

VB_EXTERN struct vb_boot_events {
    // Under --with-ft. `id` is as in boot/directory.h; `cause` reads "was killed by signal 9".
    void (*peer_failed)(int id, const char *cause);
    // A moment before `describe`, so that this can tell whether anything moves.
    void (*report_is_near)(void);
    // The job seems hung: say what this rank is doing (boot/report.h).
    void (*describe)(struct vb_report *report);
    // The mpirun that this process started ends the job. vb_boot_start() sets it.
    void (*aborted)(int exit_code);
    // The process aborts the job, or exits while MPI is in use. Unlike the others, this runs on
    // that thread, with whatever locks it has.
    void (*departing)(bool aborts);
} vb_boot_events;
