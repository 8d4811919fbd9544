// The correctness checker, for `mpirun --check`. It is an observer (core/call.h), so while it is
// off, no call passes through this folder. docs/internals/checker.md has the design.
#pragma once

struct vb_comm;

// Before MPI opens, and after. They do nothing unless the setting asks.
void vb_checker_prepare(void);
void vb_checker_start(void);

// In MPI_Finalize, on all ranks of the job, which `all` joins.
void vb_checker_finish(struct vb_comm *all);
