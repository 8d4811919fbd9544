// Messages and revocations leave nothing behind, whether they come just before their communicator
// is freed or after.
//
// run: ranks=2 on=shm
// run: ranks=2 on=ib device=strict
// run: ranks=2 on=ib device=real args=few
// run: ranks=2 on=tcp only=full limit=300
#include "members.h"
#include "support/growth.h"

static void hand_over(int from)
{
    if (rank_in(MPI_COMM_WORLD) == from)
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, !from, 0, MPI_COMM_WORLD));
    else
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void write_in_vain(MPI_Comm comm, bool revokes)
{
    MPI_Request request;
    CHECK_OK(MPI_Send(&request, 1, MPI_BYTE, 0, 0, comm));
    if (!revokes)
        return;
    CHECK_OK(MPI_Issend(NULL, 0, MPI_BYTE, 0, 0, comm, &request));
    CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

static int64_t heap_after(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        MPI_Comm comm;
        bool is_writer = rank_in(MPI_COMM_WORLD) == 1, is_late = round % 3;
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
        if (!is_writer && is_late)
            CHECK_OK(MPI_Comm_free(&comm));
        hand_over(0);
        if (is_writer)
            write_in_vain(comm, round % 4);
        hand_over(1);
        if (comm != MPI_COMM_NULL)
            CHECK_OK(MPI_Comm_free(&comm));
    }
    return heap_in_use();
}

int main(int count, char **arguments)
{
    CHECK_OK(MPI_Init(&count, &arguments));
    return_errors();
    int64_t live = counter_level("comm_live"), before = heap_after(count > 1 ? 24 : 4200);
    if (count == 1)
        CHECK_LT(heap_after(3000) - before, 3000 * 8);
    CHECK_EQ(counter_level("comm_live"), live);
    if (rank_in(MPI_COMM_WORLD) == 0)
        CHECK_EQ(counter_level("p2p_unexpected_queue"), 0);
    hand_over(0);
    CHECK_OK(MPI_Finalize());
    return 0;
}
