// The timings behind verbatim-info --tune. All ranks of the job make the same calls, and get the
// same answers.
#pragma once

#include "coll/coll.h"
#include "tools/info/tune_gain.h"
#include "util/setting.h"

#define TUNE_VALUES_MAX 8
#define TUNE_LARGEST_BLOCK (2 * VB_MIB)
#define TUNE_BUFFER (32 * VB_MIB) // For the blocks of all ranks of a call.

// After the kinds of collective.
enum {
    TUNE_PING_PONG = VB_COLL_KINDS,
    TUNE_BURSTS,
    TUNE_UNCACHED_PING_PONG,
    TUNE_BLOCKS_ON_BOTH_SIDES,
    TUNE_BLOCKS_ON_ONE_SIDE,
};

struct tune_case {
    struct vb_setting *setting;
    int work;      // A kind of collective, or one of the above.
    int ranks;     // A collective runs on this many, taken host by host.
    int peer;      // Messages go between rank 0 and this one.
    int64_t bytes; // Of a message or a block.
};

// Times the case with each of the setting's values, in turns, so that drift falls on all alike. The
// first value is the default. The times are only for tune_gain(): a value that can no longer gain
// is not timed to the end. False if the whole run's time is over.
bool tune_measure(const struct tune_case *what, const int64_t *values, int count,
                  struct tune_times *times);

// Gives what comes next an equal share of the time that is left, and says whether that lasts.
void tune_share_time(int parts);
bool tune_has_time(void);

// Changes a setting, while no message is under way.
void tune_apply(struct vb_setting *setting, int64_t value);

// `place` is this rank's when they are taken host by host, and `cases` roughly how many will come.
void tune_measure_start(double seconds, int place, int cases);
void tune_measure_stop(void);
