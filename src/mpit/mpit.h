// What the rest of the library asks of the tools interface.
#pragma once

#include "util/compiler.h"
#include <mpi.h>

// Hands queued events to the tools that registered for them, letting go of the lock meanwhile.
// For the end of an MPI call, on an application's thread, while VB_SLOW_EVENTS is set.
void vb_mpit_deliver_events(void);

// MPI_Pcontrol, without the lock: level 0 pauses the statistics and the trace; 1 resumes them.
int vb_pcontrol(int level);
