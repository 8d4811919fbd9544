// Gets the report made when a job ends before MPI_Finalize: by SIGTERM, an abort or an exit. These
// need all locks.
#pragma once

void vb_ending_start(void);

// Around each observed call. Neither returns once the process is to die.
void vb_ending_enter(void);
void vb_ending_leave(void);

// When all ranks are in MPI_Finalize: makes the final report in place of any other that is under
// way, and leaves SIGTERM to the program again.
void vb_ending_finalize(void);
