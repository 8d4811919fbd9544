#include "tools/info/tune_gain.h"
#include <math.h>
#include <stdlib.h>

#define LEAST_GAIN 1.1

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Each side is forgiven one sample. Even without the margin, chance passes once in 600 tries.
double tune_gain(const struct tune_times *usual, const struct tune_times *candidate)
{
    struct tune_times slow = *usual, fast = *candidate;
    qsort(slow.seconds, TUNE_SAMPLES, sizeof(double), ascending);
    qsort(fast.seconds, TUNE_SAMPLES, sizeof(double), ascending);
    double gain = slow.seconds[1] / fast.seconds[TUNE_SAMPLES - 2];
    return gain >= LEAST_GAIN && isfinite(gain) ? gain : 0;
}
