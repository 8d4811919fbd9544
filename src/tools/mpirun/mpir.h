// The MPIR Process Acquisition Interface, version 1.1, by which parallel debuggers find the ranks.
// They read and write these variables by name, and need their debug information.
#pragma once

#include <stdbool.h>

bool mpir_is_debugged(void);

// Makes room for the first job's ranks. The texts must stay.
void mpir_set_size(int size);
void mpir_set_rank(int rank, const char *host, const char *program, int pid);

// Once all are set. A debugger that has started mpirun stops here, and attaches to the ranks.
void mpir_announce(void);
