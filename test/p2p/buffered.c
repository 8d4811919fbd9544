// Attached buffers: their room, their reuse, flushing, and one that belongs to a communicator.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=tcp
#include "pair.h"

#define SIZE 300000 // Above every eager limit.
#define ROOM (SIZE + MPI_BSEND_OVERHEAD)

static int buffered(int tag)
{
    char *data = filled(SIZE, tag);
    int code = MPI_Bsend(data, SIZE, MPI_BYTE, 1, tag, WORLD);
    free(memset(data, 0, SIZE));
    return code;
}

static void sender(void)
{
    static char memory[2 * ROOM + 1], other[ROOM];
    CHECK_CLASS(buffered(0), MPI_ERR_BUFFER);
    CHECK_OK(MPI_Buffer_attach(memory + 1, 2 * ROOM));
    CHECK_CLASS(MPI_Buffer_attach(other, ROOM), MPI_ERR_BUFFER);
    CHECK_OK(buffered(0));
    for (int tag = 1; tag < 6; tag++) {
        CHECK_OK(buffered(tag));
        CHECK_CLASS(buffered(99), MPI_ERR_BUFFER);
        meet();
        meet();
    }
    MPI_Request flush;
    CHECK_OK(MPI_Buffer_iflush(&flush));
    CHECK(!is_done(&flush));

    CHECK_OK(MPI_Comm_attach_buffer(WORLD, other, ROOM));
    CHECK_OK(buffered(6));
    CHECK_CLASS(buffered(99), MPI_ERR_BUFFER);
    meet();
    CHECK_OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Comm_flush_buffer(WORLD));
    CHECK_OK(buffered(7));

    void *detached;
    int size;
    CHECK_OK(MPI_Comm_detach_buffer(WORLD, &detached, &size));
    CHECK(detached == other && size == ROOM);
    memset(other, 0, ROOM);
    CHECK_OK(MPI_Buffer_detach(&detached, &size));
    CHECK(detached == memory + 1 && size == 2 * ROOM);

    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    CHECK_OK(buffered(8)); // Left for MPI_Finalize.
}

static void receiver(void)
{
    for (int tag = 0; tag < 5; tag++) {
        meet();
        expect(0, tag, SIZE);
        meet();
    }
    meet();
    for (int tag = 5; tag <= 8; tag++)
        expect(0, tag, SIZE);
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    if (rank == 0)
        sender();
    else
        receiver();
    return MPI_Finalize();
}
