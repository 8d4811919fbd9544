// What verbatim-info --tune measures, and what it concludes. It knows no clock and no MPI.
#pragma once

#include "tools/info/tune_measure.h"
#include <stdio.h>

enum tune_way { TUNE_BY_VERBS, TUNE_BY_SHM, TUNE_BY_TCP, TUNE_WAYS };

struct tune_job {
    int ranks;
    const int *hosts_of_first; // [n]: how many hosts the first n ranks have, taken host by host.
    int peers[TUNE_WAYS];      // One that rank 0 reaches in that way, or 0.
};

// Roughly how many cases the search measures.
int tune_count_cases(const struct tune_job *job);

// Whether the search decides that setting.
bool tune_decides(const struct vb_setting *setting);

// Writes the lines of a file of defaults.
void tune_search(const struct tune_job *job, FILE *out);
