// Calls that do not match. The checking mode gives every rank an error that names two who disagree,
// and the communicator stays usable. Without it, a wrong size is still an error where it arrives.
//
// run: ranks=4 on=shm,ib VERBATIM_COLL_CHECK=1 args=checked
// run: ranks=4 on=shm,mixed args=unchecked
// run: ranks=4 on=ib device=mlx5 args=unchecked VERBATIM_P2P_IB_EAGER_LIMIT=64
// run: ranks=4 on=tcp args=unchecked only=full
#include "support/mpi_check.h"

#define WORLD MPI_COMM_WORLD

static int rank, size;
static int in[64], out[64];

static void check_sum(MPI_Comm comm)
{
    int sum;
    CHECK_OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(sum, size * (size - 1) / 2);
}

static void check_report(int code, const char *one, const char *other)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    test_case("%s", one);
    CHECK_CLASS(code, MPI_ERR_NOT_SAME);
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_CONTAINS(text, one);
    CHECK_CONTAINS(text, other);
    check_sum(WORLD);
}

static int finish(int code, MPI_Request *request)
{
    CHECK_OK(code);
    return MPI_Wait(request, MPI_STATUS_IGNORE);
}

// Rank 2 is always the odd one out.
static void check_disputes(void)
{
    bool odd = rank == 2;
    MPI_Request request;
    check_report(odd ? MPI_Barrier(WORLD) : MPI_Bcast(in, 1, MPI_INT, 0, WORLD),
                 "rank 0 calls a blocking bcast", "rank 2 calls a blocking barrier");
    check_report(odd ? finish(MPI_Ibarrier(WORLD, &request), &request) : MPI_Barrier(WORLD),
                 "rank 0 calls a blocking barrier", "rank 2 calls a nonblocking barrier");
    check_report(MPI_Bcast(in, 1, MPI_INT, odd ? 3 : 1, WORLD), "rank 0 gives root 1",
                 "rank 2 gives root 3");
    check_report(MPI_Allreduce(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, WORLD),
                 "rank 0 uses MPI_SUM", "rank 2 uses MPI_MAX");
    check_report(MPI_Scan(in, out, 1, odd ? MPI_FLOAT : MPI_INT, MPI_SUM, WORLD),
                 "rank 0 reduces MPI_INT", "rank 2 reduces MPI_FLOAT");
    check_report(MPI_Allreduce(in, out, odd ? 0 : 5, MPI_INT, MPI_SUM, WORLD),
                 "rank 0 sends 20 bytes", "rank 2 expects 0 bytes");
    check_report(MPI_Gather(in, odd ? 3 : 2, MPI_INT, out, 2, MPI_INT, 1, WORLD),
                 "rank 2 sends 12 bytes", "rank 1 expects 8 bytes");

    int counts[4] = {1, 1, 1, 1}, wrong[4] = {1, 1, 1, 2}, starts[4] = {0, 4, 8, 12};
    check_report(finish(MPI_Ialltoallv(in, counts, starts, MPI_INT, out, odd ? wrong : counts,
                                       starts, MPI_INT, WORLD, &request),
                        &request),
                 "rank 3 sends 4 bytes", "rank 2 expects 8 bytes");
    CHECK_OK(MPI_Reduce_init(in, out, 1, MPI_INT, MPI_SUM, odd, WORLD, MPI_INFO_NULL, &request));
    check_report(finish(MPI_Start(&request), &request), "rank 0 gives root 0",
                 "rank 2 gives root 1");
    CHECK_OK(MPI_Request_free(&request));
}

static void check_dispute_between_groups(void)
{
    MPI_Comm group, inter;
    CHECK_OK(MPI_Comm_split(WORLD, rank / 2, rank, &group));
    CHECK_OK(MPI_Intercomm_create(group, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter));
    CHECK_OK(MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN));
    int roots[4] = {MPI_ROOT, MPI_PROC_NULL, 1, 1};
    check_report(MPI_Bcast(in, 1, MPI_INT, roots[rank], inter), "gives root 1", "gives root MPI_");
    CHECK_OK(MPI_Comm_free(&inter));
    CHECK_OK(MPI_Comm_free(&group));
}

// Often enough to take messages at first, and shared memory later.
static void check_sizes_unchecked(void)
{
    for (int round = 0; round < 20; round++) {
        test_case("unchecked, round %d", round);
        out[2] = -1;
        int expected = rank != 3 ? MPI_SUCCESS : round % 2 ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME;
        int count = rank != 3 ? 4 : round % 2 ? 2 : 6;
        CHECK_CLASS(MPI_Bcast(out, count, MPI_INT, 0, WORLD), expected);
        CHECK(count != 2 || out[2] == -1);
        check_sum(WORLD);
    }
    test_case("a rank's own block");
    CHECK_CLASS(MPI_Gather(in, 1, MPI_INT, out, 2, MPI_INT, 0, MPI_COMM_SELF), MPI_ERR_NOT_SAME);
    test_case("no rank is left waiting");
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    for (int round = 0; round < 20; round++)
        check_sum(comm);
    CHECK_NE(MPI_Allreduce(in, out, rank == 2 ? 5 : 10, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_OK(MPI_Comm_free(&comm));
}

static void check_overlapping_buffers(void)
{
    MPI_Request request;
    test_case("overlapping buffers");
    CHECK_CLASS(MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Ialltoall(in, 1, MPI_INT, in, 1, MPI_INT, WORLD, &request), MPI_ERR_BUFFER);
    check_sum(WORLD);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    if (strcmp(argv[1], "checked") == 0) {
        check_disputes();
        check_dispute_between_groups();
    } else {
        check_sizes_unchecked();
    }
    check_overlapping_buffers();
    return MPI_Finalize();
}
