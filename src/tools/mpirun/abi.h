// Making a program that was built for another MPI load Verbatim.
#pragma once

#include "util/compiler.h"

// Sets the variables that put src/loader into all of a rank's processes. `abi` is the value of
// --abi, or "".
void abi_use_loader(const char *abi);

// Sets one that makes a real Open MPI fail in MPI_Init. It knows no PMI-2, and each rank would take
// itself for a whole job.
#define OPEN_MPI_STOPPER "OMPI_MCA_backtrace"
void abi_stop_open_mpi(void);

// Of the running mpirun.
const char *own_path(void);
