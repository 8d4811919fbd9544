// Makes the job's report: its statistics and its trace. These need all locks.
#pragma once

#include "mpit/reporter.h"

VB_EXTERN struct vb_wanted {
    bool stats, trace;
} vb_wanted;

// This rank's part, which ends once the whole report has been made. It lets go of the locks.
void vb_gather(struct vb_gathering *gathering);

// With no other rank. Only rank 0 prints its statistics.
void vb_gather_alone(void);
