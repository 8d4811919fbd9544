// Whether a transport may hold packets until the burst ends: only in a program whose long bursts
// have been ending promptly, not with a computation.
#pragma once

#include "util/clock.h"
#include "util/compiler.h"

// A burst has ended promptly if it took no more than this beyond twice the time to send each
// packet.
#define VB_PROMPT_END (50 * VB_MICROSECOND)
// A prompt end adds 1 to `promptness`. One late end stops the holding, and mixed ends keep it off.
#define VB_MOST_PROMPTNESS 4
#define VB_LEAST_PROMPTNESS (-8)

// From when a burst becomes long. The clock is not read for each packet: that can cost more than
// the packet does. `packets` below is how many the transport has ever sent.
struct vb_burst_timing {
    int64_t start, send_time; // `start` is 0 until then.
    uint64_t packets_before;
    bool could_hold; // It has had a packet that could have been held.
    int promptness;
};

// After a send that began at `before`.
static inline void vb_burst_start_timing(struct vb_burst_timing *timing, int64_t before,
                                         uint64_t packets)
{
    timing->start = vb_now();
    timing->send_time = timing->start - before;
    timing->packets_before = packets;
}

// For a packet that could be held.
static inline bool vb_burst_may_hold(struct vb_burst_timing *timing)
{
    timing->could_hold = true;
    return timing->promptness > 0;
}

static inline void vb_burst_end_timing(struct vb_burst_timing *timing, uint64_t packets)
{
    if (timing->could_hold) {
        int64_t sending = (int64_t)(packets - timing->packets_before) * timing->send_time;
        timing->promptness =
            vb_now() - timing->start <= VB_PROMPT_END + 2 * sending
                ? (int)vb_min(timing->promptness + 1, VB_MOST_PROMPTNESS)
                : (int)vb_max(timing->promptness - VB_MOST_PROMPTNESS, VB_LEAST_PROMPTNESS);
    }
    timing->could_hold = false;
    timing->start = 0;
}
