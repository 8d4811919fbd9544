// For tests in which rank 0 sends and rank 1 receives.
#pragma once

#include "support/mpi_check.h"
#include "support/random.h"

#define WORLD MPI_COMM_WORLD
#define SYNC_TAG 9999

// Above every eager limit.
#define LARGE 300001

static int rank;

static inline void start_pair(int level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    CHECK_EQ(provided, level);
    CHECK_OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    rank = rank_in(WORLD);
}

// Returns once the other rank has called it too; all that it sent before has then arrived.
static inline void meet(void)
{
    CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, 1 - rank, SYNC_TAG, NULL, 0, MPI_BYTE, 1 - rank,
                          SYNC_TAG, WORLD, MPI_STATUS_IGNORE));
}

static inline char *filled(size_t size, uint64_t key)
{
    char *buffer = test_alloc(size + 1);
    pattern_fill(buffer, size, key);
    return buffer;
}

static inline void check_status(const MPI_Status *status, int source, int tag, MPI_Count bytes)
{
    MPI_Count count;
    int cancelled;
    CHECK_OK(MPI_Get_count_c(status, MPI_BYTE, &count));
    CHECK_OK(MPI_Test_cancelled(status, &cancelled));
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(count, bytes);
    CHECK(!cancelled);
}

// Receives `size` bytes of the pattern whose key is the tag.
static inline void expect(int source, int tag, int size)
{
    char *buffer = test_alloc(size + 2);
    MPI_Status status;
    CHECK_OK(MPI_Recv(buffer, size + 1, MPI_BYTE, source, tag, WORLD, &status));
    check_status(&status, source, tag, size);
    CHECK_PATTERN(buffer, size, tag);
    CHECK_EQ(buffer[size], 0);
    free(buffer);
}

static inline void send_pattern(int destination, int tag, int size)
{
    char *buffer = filled(size, tag);
    CHECK_OK(MPI_Send(buffer, size, MPI_BYTE, destination, tag, WORLD));
    free(buffer);
}

static inline bool is_done(MPI_Request *request)
{
    int flag;
    CHECK_OK(MPI_Test(request, &flag, MPI_STATUS_IGNORE));
    return flag;
}

static inline bool cancels(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    CHECK_OK(MPI_Cancel(request));
    CHECK_OK(MPI_Wait(request, &status));
    CHECK_OK(MPI_Test_cancelled(&status, &cancelled));
    return cancelled;
}
