// What the tests that kill ranks have in common.
#pragma once

#include "support/kill.h"

// Revokes at the first error, so that nobody waits for this rank.
#define GOES_ON(comm, call) goes_on(comm, SUCCEEDED(call))

static inline bool goes_on(MPI_Comm comm, bool succeeded)
{
    if (!succeeded)
        CHECK_OK(MPIX_Comm_revoke(comm));
    return succeeded;
}

// Whether all ranks succeeded and live. All get the same answer.
static inline bool all_go_on(MPI_Comm comm, bool succeeded)
{
    int flag = goes_on(comm, succeeded);
    return SUCCEEDED(MPIX_Comm_agree(comm, &flag)) && flag;
}

// Uses and frees what a constructor may have made on some ranks only.
static inline bool use_and_free(MPI_Comm parent, bool succeeded, MPI_Comm made, bool disconnects)
{
    bool good = all_go_on(parent, succeeded);
    if (!succeeded || made == MPI_COMM_NULL)
        return good;
    int is_inter, one = 1, sum = 0, others = size_of(made);
    CHECK_OK(MPI_Comm_test_inter(made, &is_inter));
    if (is_inter)
        CHECK_OK(MPI_Comm_remote_size(made, &others));
    good = goes_on(made, good && SUCCEEDED(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, made)));
    CHECK(!good || sum == others);
    if (disconnects)
        good &= SUCCEEDED(MPI_Comm_disconnect(&made));
    else
        CHECK_OK(MPI_Comm_free(&made));
    CHECK_EQ(made, MPI_COMM_NULL);
    return good;
}

// One of the two survivors dies while both finalise.
static inline void work_and_finalize(step_work *work)
{
    MPI_Comm survivors = work_while_ranks_die(work);
    double start = MPI_Wtime();
    int flag = 1;
    bool both_live = SUCCEEDED(MPIX_Comm_agree(survivors, &flag));
    struct rng rng = rng_stream(999);
    bool dies = rank_in(survivors) == rng_below(&rng, 2);
    CHECK(both_live || !dies); // The other may hear of the death before it reads the decision.
    if (dies)
        die_after(1 + rng_below(&rng, 1 + (int64_t)((MPI_Wtime() - start) * 4e9)));
    CHECK_OK(MPI_Comm_free(&survivors));
    CHECK_OK(MPI_Finalize());
}
