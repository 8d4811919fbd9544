// Whether the program's other threads could end a wait, under MPI_THREAD_MULTIPLE.
#pragma once

#include "util/compiler.h"
#include <sys/types.h>

// Before and after MPI starts.
void vb_idle_threads_prepare(void);
void vb_idle_threads_start(void);

// True if each of them is one of `waiting` threads that wait in MPI, or sleeps until another thread
// wakes it, as in a pool or a join. The digest changes when one of the latter has run.
bool vb_threads_are_idle(const pid_t *waiting, int count, uint64_t *digest);
