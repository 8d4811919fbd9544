// The ULFM calls, step by step: revoking, a failure under a wildcard receive, agreeing, shrinking.
//
// run: ranks=5 on=shm mpirun="--with-ft"
// run: ranks=4 on=ib,mixed mpirun="--with-ft"
// run: ranks=4 on=tcp mpirun="--with-ft"
#include "members.h"
#include <signal.h>

static int me, size;

static MPI_Comm copy_of(MPI_Comm comm)
{
    MPI_Comm copy;
    CHECK_OK(MPI_Comm_dup(comm, &copy));
    return copy;
}

static MPI_Comm shrunk(MPI_Comm comm)
{
    MPI_Comm made;
    CHECK_OK(MPIX_Comm_shrink(comm, &made));
    return made;
}

static bool is_revoked(MPI_Comm comm)
{
    int flag;
    CHECK_OK(MPIX_Comm_is_revoked(comm, &flag));
    return flag;
}

// Each rank but the revoker is stuck in another kind of call.
static void check_revoking(void)
{
    MPI_Comm comm = copy_of(MPI_COMM_WORLD), made;
    MPI_Group all;
    CHECK_OK(MPI_Comm_group(comm, &all));
    CHECK(!is_revoked(comm));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    int word = 0;
    if (me == 0) {
        usleep(20000);
        CHECK_OK(MPIX_Comm_revoke(comm));
    } else if (me == 1) {
        CHECK_CLASS(MPI_Ssend(&word, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    } else if (me == 2) {
        CHECK_CLASS(MPI_Comm_create_group(comm, all, 0, &made), MPIX_ERR_REVOKED);
    } else {
        CHECK_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    }
    CHECK(is_revoked(comm) && !is_revoked(MPI_COMM_WORLD));
    CHECK_CLASS(MPI_Send(&word, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Recv(&word, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Comm_dup(comm, &made), MPIX_ERR_REVOKED);

    int flags[2] = {~(1 << me), me};
    MPI_Request request;
    CHECK_OK(MPIX_Comm_iagree(comm, &flags[0], &request));
    CHECK_OK(MPIX_Comm_agree(comm, &flags[1]));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(flags[0] == ~((1 << size) - 1) && flags[1] == 0);
    check_and_free(shrunk(comm), me, members_from(0, size));
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Group_free(&all));
}

static void check_revoking_before_others_have_it(void)
{
    MPI_Comm comm;
    MPI_Group all;
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &all));
    if (me > 0)
        usleep(50000);
    CHECK_OK(MPI_Comm_create_group(MPI_COMM_WORLD, all, 0, &comm));
    if (me == 0)
        CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Group_free(&all));
}

static void check_only_first_failed(MPI_Group failed)
{
    MPI_Group world;
    int count, rank;
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    CHECK_OK(MPI_Group_size(failed, &count));
    CHECK_EQ(count, 1);
    CHECK_OK(MPI_Group_translate_ranks(failed, 1, (int[]){0}, world, &rank));
    CHECK_EQ(rank, 0);
    CHECK_OK(MPI_Group_free(&world));
    CHECK_OK(MPI_Group_free(&failed));
}

static void check_acknowledging(MPI_Comm comm, MPI_Request *wildcard, const int *word)
{
    MPI_Group failed;
    int count, flag = 6 | me;
    CHECK_CLASS(MPI_Wait(wildcard, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, comm, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPIX_Comm_get_failed(comm, &failed));
    check_only_first_failed(failed);

    // One rank that has not acknowledged is enough for all to get the error.
    CHECK_OK(MPIX_Comm_ack_failed(comm, me == 2 ? 0 : size, &count));
    CHECK_EQ(count, me != 2);
    CHECK_CLASS(MPIX_Comm_agree(comm, &flag), MPIX_ERR_PROC_FAILED);
    CHECK_EQ(flag, 6);
    CHECK_OK(MPIX_Comm_failure_ack(comm));
    CHECK_OK(MPIX_Comm_failure_get_acked(comm, &failed));
    check_only_first_failed(failed);
    CHECK_OK(MPIX_Comm_agree(comm, &flag));

    CHECK_OK(MPI_Send(&me, 1, MPI_INT, me % (size - 1) + 1, 0, comm));
    CHECK_OK(MPI_Wait(wildcard, MPI_STATUS_IGNORE));
    CHECK_EQ(*word % (size - 1) + 1, me);
    CHECK_CLASS(MPI_Ssend(&me, 1, MPI_INT, 0, 0, comm), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Allreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_SUM, comm),
                MPIX_ERR_PROC_FAILED);
}

// Between ranks 0 and 1, and the rest.
static MPI_Comm make_intercomm(void)
{
    MPI_Comm side, inter;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me < 2, 0, &side));
    CHECK_OK(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, me < 2 ? 2 : 0, 0, &inter));
    CHECK_OK(MPI_Comm_free(&side));
    return inter;
}

static void check_intercomm(MPI_Comm inter)
{
    int flag = me < 2 ? 5 : 6;
    CHECK_CLASS(MPIX_Comm_agree(inter, &flag), MPIX_ERR_PROC_FAILED);
    CHECK_EQ(flag, me < 2 ? 6 : 5);
    if (me == 2)
        CHECK_OK(MPIX_Comm_revoke(inter));
    while (!is_revoked(inter))
        ;
    check_and_free(shrunk(inter), me, me < 2 ? members_from(2, size - 2) : members_from(1, 1));
    CHECK_OK(MPI_Comm_free(&inter));
}

static void die_once_all_are_ready(void)
{
    if (me > 0) {
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD));
        return;
    }
    for (int rank = 1; rank < size; rank++)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    raise(SIGKILL);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    return_errors();
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    check_revoking();
    check_revoking_before_others_have_it();

    MPI_Comm comm = copy_of(MPI_COMM_WORLD), inter = make_intercomm();
    MPI_Request wildcard;
    int word = 0;
    CHECK_OK(MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &wildcard));
    die_once_all_are_ready();
    check_acknowledging(comm, &wildcard, &word);
    check_intercomm(inter);
    check_and_free(shrunk(comm), me, members_from(1, size - 1));
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPIX_Comm_revoke(MPI_COMM_WORLD));
    CHECK_OK(MPI_Finalize());
    return 0;
}
