// Calls that wait for something other than a plain message end too, on a revocation or a failure.
//
// run: ranks=5 on=shm mpirun="--with-ft"
// run: ranks=5 on=ib mpirun="--with-ft"
// run: ranks=5 on=tcp mpirun="--with-ft" only=full
#include "members.h"
#include <signal.h>

static int me;

static MPI_Comm copy_of_world(void)
{
    MPI_Comm copy;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    return copy;
}

static void revoke_soon_from(int rank, MPI_Comm comm)
{
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (me != rank)
        return;
    usleep(20000);
    CHECK_OK(MPIX_Comm_revoke(comm));
}

static void check_partitioned(void)
{
    MPI_Comm comm = copy_of_world();
    MPI_Request request = MPI_REQUEST_NULL;
    int words[2] = {0};
    if (me == 0)
        CHECK_OK(MPI_Precv_init(words, 2, 1, MPI_INT, 1, 0, comm, MPI_INFO_NULL, &request));
    if (me == 1)
        CHECK_OK(MPI_Psend_init(words, 2, 1, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request));
    if (me < 2)
        CHECK_OK(MPI_Start(&request));
    revoke_soon_from(1, comm);
    if (me == 1)
        CHECK_OK(MPI_Pready_range(0, 1, request));
    if (me < 2) {
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
        CHECK_OK(MPI_Request_free(&request));
    }
    CHECK_OK(MPI_Comm_free(&comm));
}

static void check_accept_and_idup(void)
{
    MPI_Comm comm = copy_of_world(), made;
    MPI_Request request;
    char port[MPI_MAX_PORT_NAME];
    CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
    revoke_soon_from(1, comm);
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, comm, &made), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Close_port(port));

    CHECK_OK(MPI_Comm_idup(comm, &made, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    revoke_soon_from(0, made);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_OK(MPI_Comm_free(&made));
    CHECK_OK(MPI_Comm_free(&comm));
}

static void check_unreceived_messages_go(void)
{
    MPI_Comm comm = copy_of_world();
    static char bytes[1000];
    for (int sent = 0; me == 1 && sent < 10; sent++)
        CHECK_OK(MPI_Send(bytes, sizeof bytes, MPI_BYTE, 0, 0, comm));
    revoke_soon_from(1, comm);
    CHECK_CLASS(MPI_Probe(1, 1, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_LT(counter_level("p2p_unexpected_bytes"), sizeof bytes);
    CHECK_OK(MPI_Comm_free(&comm));
}

// The group of ranks 0, 1 and 3 is irregular, so its leader has a list to send.
static void check_intercomm_with_lost_member(void)
{
    bool is_struck = me < 2 || me == 3;
    MPI_Comm side, inter;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, is_struck, 0, &side));
    MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0});
    if (me == 1)
        raise(SIGKILL);
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, is_struck ? 2 : 0, 7, &inter),
                MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Comm_free(&side));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    return_errors();
    me = rank_in(MPI_COMM_WORLD);
    check_partitioned();
    check_accept_and_idup();
    check_unreceived_messages_go();
    check_intercomm_with_lost_member();
    return MPI_Finalize();
}
