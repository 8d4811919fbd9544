// The search for deadlocks. The ranks make it themselves, so it needs no launcher.
#pragma once

#include "util/compiler.h"

void vb_deadlock_listen(void);

// With all locks, as MPI starts and ends.
void vb_deadlock_watch(bool is_on);
