// Counts and displacements beyond 31 bits. The quick suite tries only the displacements, in memory
// that it barely touches.
//
// run: ranks=3 on=shm only=quick
// run: ranks=3 on=ib device=strict only=quick
// run: ranks=2 on=shm only=full limit=600 sanitize=no
// run: ranks=3 on=tcp only=quick
#include "support/mpi_check.h"
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
#define BEYOND (((MPI_Count)1 << 31) + 24)

static int rank, size;

static unsigned char *reserve(MPI_Count bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void check_displacements(void)
{
    CHECK(size >= 1 && size <= 3);
    unsigned char *in = reserve(size * BEYOND), *out = reserve(size * BEYOND);
    MPI_Count counts[3] = {1, 1, 1};
    MPI_Aint starts[3] = {0, BEYOND, 2 * BEYOND};
    for (int other = 0; other < size; other++)
        in[starts[other]] = 10 * rank + other;
    CHECK_OK(MPI_Alltoallv_c(in, counts, starts, MPI_BYTE, out, counts, starts, MPI_BYTE, WORLD));
    for (int other = 0; other < size; other++)
        CHECK_EQ(out[starts[other]], 10 * other + rank);
    CHECK_OK(MPI_Allgatherv_c(in, 1, MPI_BYTE, out, counts, starts, MPI_BYTE, WORLD));
    for (int other = 0; other < size; other++)
        CHECK_EQ(out[starts[other]], 10 * other);
    munmap(in, size * BEYOND);
    munmap(out, size * BEYOND);
}

static void check_bytes(const unsigned char *bytes, int factor)
{
    for (MPI_Count at = BEYOND - 1; at >= 0; at -= 4099)
        CHECK_EQ(bytes[at], (unsigned char)(factor * (at % 251)));
}

static void check_counts(void)
{
    unsigned char *bytes = reserve(BEYOND);
    MPI_Request request;
    for (MPI_Count at = 0; at < BEYOND && rank == 0; at++)
        bytes[at] = at % 251;
    CHECK_OK(MPI_Bcast_c(bytes, BEYOND, MPI_BYTE, 0, WORLD));
    check_bytes(bytes, 1);
    CHECK_OK(MPI_Iallreduce_c(MPI_IN_PLACE, bytes, BEYOND, MPI_UINT8_T, MPI_SUM, WORLD, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check_bytes(bytes, size);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &(double){0}, 1, MPI_DOUBLE, MPI_SUM, WORLD));
    CHECK_OK(MPI_Allreduce_c(MPI_IN_PLACE, bytes, BEYOND, MPI_UINT8_T, MPI_SUM, WORLD));
    check_bytes(bytes, size * size);
    munmap(bytes, BEYOND);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    check_displacements();
    if (test_is_full())
        check_counts();
    return MPI_Finalize();
}
