// One message of more than 4 GiB. Both buffers repeat a small piece of memory, but for their ends.
//
// run: ranks=2 on=shm sanitize=no
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=cma sanitize=no only=full
// run: ranks=2 on=tcp sanitize=no only=full limit=300
#include "pair.h"
#include <sys/mman.h>

#define PIECE (8L << 20)
#define BODY (4L << 30)
#define TAIL 4099

static char *repeating_buffer(void)
{
    char *buffer = mmap(NULL, BODY + TAIL, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int fd = memfd_create("piece", 0);
    CHECK(buffer != MAP_FAILED && fd >= 0 && ftruncate(fd, PIECE) == 0);
    for (long at = PIECE; at < BODY; at += PIECE)
        CHECK(mmap(buffer + at, PIECE, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != MAP_FAILED);
    return buffer;
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    char *buffer = repeating_buffer();
    if (rank == 0) {
        pattern_fill(buffer, PIECE, 1);
        pattern_fill(buffer + PIECE, PIECE, 2);
        pattern_fill(buffer + BODY, TAIL, 3);
        CHECK_OK(MPI_Send_c(buffer, BODY + TAIL, MPI_BYTE, 1, 0, WORLD));
    } else {
        MPI_Status status;
        int count;
        CHECK_OK(MPI_Recv_c(buffer, BODY + TAIL, MPI_BYTE, 0, 0, WORLD, &status));
        check_status(&status, 0, 0, BODY + TAIL);
        CHECK_OK(MPI_Get_count(&status, MPI_BYTE, &count));
        CHECK_EQ(count, MPI_UNDEFINED);
    }
    CHECK_PATTERN(buffer, PIECE, 1);
    CHECK_PATTERN(buffer + PIECE, PIECE, 2);
    CHECK_PATTERN(buffer + BODY, TAIL, 3);
    return MPI_Finalize();
}
