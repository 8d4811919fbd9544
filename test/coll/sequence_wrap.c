// A request that outlives any number of other collectives never takes their messages. The test
// skips the sequence numbers between, as many as would bring each width of tag round again.
//
// build: unit
// run: ranks=3 on=shm
// run: ranks=3 on=ib
// run: ranks=3 on=tcp only=full
#include "coll/state.h"
#include "comm/session.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "support/check.h"

// The root sends the later broadcast first, while the others already wait for the earlier one.
static void check_after(uint64_t calls)
{
    struct vb_comm *comm = &vb_comm_world;
    bool is_root = comm->rank == 0;
    char early = is_root ? 1 : 0, late = is_root ? 2 : 0;
    struct vb_request *first, *second;
    CHECK_EQ(vb_coll_persist(comm, vb_bcast_call(&early, 1, vb_type_byte, 0), &first), 0);
    if (!is_root)
        CHECK_EQ(vb_request_start(first), MPI_SUCCESS);
    vb_coll_state_of(comm)->next_numbers[VB_SEQUENCE_REQUESTS] += calls - 1;
    CHECK_EQ(vb_coll_start(comm, vb_bcast_call(&late, 1, vb_type_byte, 0), &second), 0);
    if (is_root)
        CHECK_EQ(vb_request_start(first), MPI_SUCCESS);
    CHECK_EQ(vb_wait(second, MPI_STATUS_IGNORE), MPI_SUCCESS);
    VB_WAIT_UNTIL(&vb_main_endpoint, vb_request_is_done(first));
    CHECK_EQ(early, 1);
    CHECK_EQ(late, 2);
    vb_request_free(first);
}

static void say_nothing(VB_UNUSED struct vb_comm *all)
{
}

int main(void)
{
    vb_lock();
    CHECK_EQ(vb_world_open(MPI_THREAD_SINGLE), MPI_SUCCESS);
    for (int bits = 0; bits <= 56; bits++) {
        test_case("2^%d calls later", bits);
        check_after((uint64_t)1 << bits);
    }
    CHECK_EQ(vb_world_close(say_nothing), MPI_SUCCESS);
    vb_unlock();
    return 0;
}
