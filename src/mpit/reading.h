// A reader's own value of a counter, which it can stop and start. The library's counters are never
// reset, so a reading catches up with its counter whenever it is used. All is under all locks.
#pragma once

#include "util/counter.h"
#include "util/list.h"

struct vb_comm;

struct vb_reading {
    // What it follows: the gauge, or else the counter, or else the function.
    struct vb_gauge *gauge;
    const struct vb_counter *counter;
    uint64_t (*of_rank)(const struct vb_comm *comm, int rank);
    const struct vb_comm *comm;
    int rank;
    enum { VB_READS_GROWTH, VB_READS_LEVEL, VB_READS_PEAK } reads;

    bool is_running;
    uint64_t value;
    uint64_t seen;           // The counter, when `value` was last brought up to date.
    struct vb_list watching; // Of a peak: among those of its gauge.
};

// It starts stopped.
void vb_reading_open(struct vb_reading *reading);
void vb_reading_close(struct vb_reading *reading);

void vb_reading_catch_up(struct vb_reading *reading);
void vb_reading_start(struct vb_reading *reading);
void vb_reading_stop(struct vb_reading *reading);

// To 0, or a peak to its level. Catch up first.
void vb_reading_clear(struct vb_reading *reading);
