// Writes the ranks' records in the Trace Event Format.
#pragma once

#include "mpit/reporter.h"

// Fails now, with vb_failure(), if rank 0 could not write the file later.
bool vb_timeline_prepare(const char *path);

// With all locks, which it lets go of. `is_missing` is by rank; with NULL, this rank writes a file
// of its own. `ending` is NULL, or says why the job ends early.
void vb_timeline_write(struct vb_gathering *gathering, const bool *is_missing, const char *ending);
