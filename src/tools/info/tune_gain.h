// Whether one way of doing something is faster than the usual one, beyond noise.
#pragma once

#define TUNE_SAMPLES 9

struct tune_times {
    double seconds[TUNE_SAMPLES];
};

// How many times as fast as the usual way the candidate surely is, or 0 for no gain.
double tune_gain(const struct tune_times *usual, const struct tune_times *candidate);
