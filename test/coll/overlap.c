// Nonblocking collectives: many run at once, they advance while a rank makes no MPI call, they
// outlive their arguments' handles, and a user's operation runs only on the user's thread.
//
// run: ranks=4 on=shm,mixed
// run: ranks=3 on=shm VERBATIM_COLL_CHECK=1
// run: ranks=3 on=ib
// run: ranks=4 on=tcp
#include "model.h"
#include <pthread.h>
#include <sys/stat.h>

#define AT_ONCE 24
#define COUNT 20000

static int rank, size;
static pthread_t main_thread;

static void check_many_at_once(void)
{
    struct rng rng = rng_stream(0), order = rng_stream(1 + rank);
    for (int round = 0; round < quick_or_full(3, 50); round++) {
        struct trial *trials[AT_ONCE];
        for (int at = 0; at < AT_ONCE; at++) {
            trials[at] = trial_new(MPI_COMM_WORLD, rng_below(&rng, COLLECTIVES), 5000, &rng);
            trials[at]->form = rng_one_in(&rng, 4) ? trials[at]->form : NONBLOCKING;
            trial_start(trials[at], "many at once");
        }
        int first = (int)rng_below(&order, AT_ONCE);
        for (int at = 0; at < AT_ONCE; at++)
            trial_compare(trials[(first + at) % AT_ONCE]);
        for (int at = 0; at < AT_ONCE; at++)
            trial_finish(trials[at], "many at once");
    }
}

// Every rank but the last stays out of MPI until the last has its result, and says so by a folder.
static void check_progress_without_calls(int count)
{
    static int values[COUNT], sums[COUNT];
    char signal[32];
    snprintf(signal, sizeof signal, "finished-%d", count);
    test_case("progress with %d values", count);
    for (int at = 0; at < count; at++)
        values[at] = at + rank;
    MPI_Request request;
    if (rank == size - 1)
        usleep(20000);
    CHECK_OK(MPI_Iallreduce(values, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request));
    while (rank < size - 1 && access(signal, F_OK) != 0)
        usleep(1000);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (rank == size - 1)
        CHECK_EQ(mkdir(signal, 0700), 0);
    for (int at = 0; at < count; at++)
        CHECK_EQ(sums[at], at * size + size * (size - 1) / 2);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void add_on_main_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes;
    CHECK(pthread_equal(pthread_self(), main_thread));
    CHECK_OK(MPI_Type_size(*type, &bytes));
    for (size_t at = 0; at < (size_t)*count * bytes / sizeof(int); at++)
        ((int *)inout)[at] += ((int *)in)[at];
}

static void check_user_operation_and_freed_handles(void)
{
    test_case("a user's operation");
    int values[2] = {rank, 1}, sums[2];
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request request;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    CHECK_OK(MPI_Type_contiguous(2, MPI_INT, &type));
    CHECK_OK(MPI_Type_commit(&type));
    CHECK_OK(MPI_Op_create(add_on_main_thread, false, &op));
    usleep(5000 * rank);
    CHECK_OK(MPI_Iallreduce(values, sums, 1, type, op, comm, &request));
    CHECK_OK(MPI_Type_free(&type));
    CHECK_OK(MPI_Op_free(&op));
    CHECK_OK(MPI_Comm_free(&comm));
    usleep(50000);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(sums[0], size * (size - 1) / 2);
    CHECK_EQ(sums[1], size);
}

static void check_starts_in_any_order(void)
{
    test_case("persistent calls started in different orders");
    int values[2], sums[2];
    MPI_Request requests[2];
    for (int at = 0; at < 2; at++)
        CHECK_OK(MPI_Allreduce_init(&values[at], &sums[at], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                                    MPI_INFO_NULL, &requests[at]));
    for (int round = 0; round < 10; round++) {
        values[0] = round;
        values[1] = -2 * round;
        MPI_Request ordered[2] = {requests[rank % 2], requests[1 - rank % 2]};
        CHECK_OK(MPI_Startall(2, ordered));
        CHECK_OK(MPI_Waitall(2, ordered, MPI_STATUSES_IGNORE));
        CHECK_EQ(sums[0], round * size);
        CHECK_EQ(sums[1], -2 * round * size);
    }
    for (int at = 0; at < 2; at++)
        CHECK_OK(MPI_Request_free(&requests[at]));
}

// The standard forbids this, but mpi4py's stand-in for MPIX_Comm_iagree relies on it.
static void check_barrier_in_either_order(void)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    for (int early = 0; early < size; early++) {
        int sum = 1;
        MPI_Request request;
        if (rank != early)
            CHECK_OK(MPI_Barrier(comm));
        CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request));
        if (rank == early)
            CHECK_OK(MPI_Barrier(comm));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(sum, size);
    }
    CHECK_OK(MPI_Comm_free(&comm));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    main_thread = pthread_self();
    model_start();
    check_many_at_once();
    check_progress_without_calls(1);
    check_progress_without_calls(COUNT);
    check_user_operation_and_freed_handles();
    check_starts_in_any_order();
    if (!getenv("VERBATIM_COLL_CHECK"))
        check_barrier_in_either_order();
    model_finish();
    return MPI_Finalize();
}
