// Revoking and agreeing go along a tree. They reach all survivors though its root and inner members
// have freed the communicator, belong to another job, or die at seeded moments.
//
// run: ranks=20 on=shm mpirun="--with-ft"
// run: ranks=5 on=shm mpirun="--with-ft" args=spawn
// run: ranks=18 on=mixed hosts=3 device=mlx5 mpirun="--with-ft" only=full limit=300
// run: ranks=80 on=shm mpirun="--with-ft" only=full limit=300
// run: ranks=18 on=tcp hosts=3 mpirun="--with-ft" only=full limit=300
#include "members.h"
#include "support/kill.h"

#define RADIX 8

// In an order with no pattern, but the same on all.
static MPI_Comm shuffled(MPI_Comm comm, struct rng *rng)
{
    MPI_Comm made;
    int key = (int)(rng_mix(rng_next(rng) + rank_in(comm)) % 1000);
    CHECK_OK(MPI_Comm_split(comm, 0, key, &made));
    return made;
}

static void await_revocation(MPI_Comm comm)
{
    for (int revoked = false; !revoked; usleep(200))
        CHECK_OK(MPIX_Comm_is_revoked(comm, &revoked));
}

// The revoker does not keep it either.
static void check_freed_members(MPI_Comm all, struct rng *rng)
{
    MPI_Comm comm = shuffled(all, rng);
    int rank = rank_in(comm), last = size_of(comm) - 1;
    if (rank % 4 != 2 && rank != last)
        CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Barrier(all));
    if (rank == last)
        CHECK_OK(MPIX_Comm_revoke(comm));
    if (comm == MPI_COMM_NULL)
        return;
    await_revocation(comm);
    CHECK_OK(MPI_Comm_free(&comm));
}

// Tops of subtrees die, within the time of an agreement. The last rank never does.
static MPI_Comm check_deaths(MPI_Comm comm, struct rng *rng)
{
    int rank = rank_in(comm), size = size_of(comm), flag = 1, dying = 0;
    double start = MPI_Wtime();
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
    int64_t took = 1 + (int64_t)((MPI_Wtime() - start) * 1e9);
    for (int top = 0; top < size - 1; top += top ? RADIX - (top == 1) : 1) {
        bool dies = rng_one_in(rng, 2);
        int64_t share = rng_below(rng, 100);
        if (dies && top == rank)
            die_after(1 + took * share / 25);
        dying += dies;
    }
    if (rank == size - 1)
        CHECK_OK(MPIX_Comm_revoke(comm));
    await_revocation(comm);
    uint64_t history = 0, most, least;
    do {
        flag = ~(1 << rank % 31);
        history = rng_mix(history) + SUCCEEDED(MPIX_Comm_agree(comm, &flag));
        CHECK(!(flag & 1 << rank % 31));
        MPI_Comm survivors;
        CHECK_OK(MPIX_Comm_shrink(comm, &survivors));
        CHECK_OK(MPI_Comm_free(&comm));
        comm = survivors;
        history = rng_mix(history + (uint32_t)flag) + size_of(comm);
    } while (size_of(comm) > size - dying);
    CHECK_EQ(size_of(comm), size - dying);
    CHECK_OK(MPI_Allreduce(&history, &most, 1, MPI_UINT64_T, MPI_MAX, comm));
    CHECK_OK(MPI_Allreduce(&history, &least, 1, MPI_UINT64_T, MPI_MIN, comm));
    CHECK_EQ(most, least);
    return comm;
}

static MPI_Comm join_all(int count, char **arguments)
{
    MPI_Comm other, all;
    CHECK_OK(MPI_Comm_get_parent(&other));
    if (count > 1)
        CHECK_OK(MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, 7, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                &other, MPI_ERRCODES_IGNORE));
    if (other == MPI_COMM_NULL) {
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &all));
    } else {
        CHECK_OK(MPI_Intercomm_merge(other, 0, &all));
        CHECK_OK(MPI_Comm_disconnect(&other));
    }
    CHECK_OK(MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN));
    return all;
}

int main(int count, char **arguments)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    return_errors();
    MPI_Comm comm = join_all(count, arguments);
    struct rng rng = rng_stream(0);
    for (int round = 0; round < 3; round++) {
        test_case("round %d", round);
        check_freed_members(comm, &rng);
        comm = check_deaths(comm, &rng);
    }
    CHECK_OK(MPI_Comm_free(&comm));
    return MPI_Finalize();
}
