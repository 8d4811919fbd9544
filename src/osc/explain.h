// Windows in mpirun's report on a hung job. Only mpirun learns both who holds a lock and who waits
// for it.
#pragma once

#include "p2p/explain.h"

void vb_win_explain_held(struct vb_report *report);

// With these subjects.
vb_explainer vb_win_explain_ticket; // The target whose lock is awaited.
vb_explainer vb_win_explain_global; // The window whose global lock or mode is: see osc/lock.c.
vb_explainer vb_win_explain_epoch;  // The window.
