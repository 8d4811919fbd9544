// A receive from any source that stays posted while a benchmark runs. Applications keep such a one
// for control messages, so a library's speed with empty match queues is not the one that they meet.
#pragma once

#include <mpi.h>

#define BENCH_PENDING_TAG 32767 // No benchmark sends it, and every MPI has it.

static MPI_Request bench_pending;

static inline void bench_post_pending(void)
{
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, BENCH_PENDING_TAG, MPI_COMM_WORLD, &bench_pending);
}

// By a message, since not every MPI can cancel a wildcard receive.
static inline void bench_complete_pending(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Send(NULL, 0, MPI_BYTE, rank, BENCH_PENDING_TAG, MPI_COMM_WORLD);
    MPI_Wait(&bench_pending, MPI_STATUS_IGNORE);
}
