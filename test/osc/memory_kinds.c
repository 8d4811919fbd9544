// The random programs of random.c, with most of their buffers and windows in memory that the
// processor may not touch.
//
// build: static random.c
// run: ranks=2 on=shm
// run: ranks=2 on=ib device=mlx5
// run: ranks=3 on=mixed device=strict only=full limit=600
// run: ranks=2 on=tcp
#include "support/device_memory.h"
#include "support/mpi_check.h"
#include "support/random.h"

static struct rng rng;
static int64_t blocks; // In use.

// The test keeps the address that it can read and write.
int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    if (!device.start) {
        rng = rng_stream(1 + rank_in(MPI_COMM_WORLD));
        device_open();
    }
    if (rng_one_in(&rng, 3))
        return PMPI_Alloc_mem(size, info, baseptr);
    blocks++;
    *(void **)baseptr = device_view(device_alloc(NULL, size));
    return MPI_SUCCESS;
}

void *address_for_mpi(void *buffer);
void *address_for_mpi(void *buffer)
{
    size_t offset = (uintptr_t)buffer - (uintptr_t)device.alias;
    return offset < DEVICE_BYTES ? device.start + offset : buffer;
}

int MPI_Free_mem(void *base)
{
    if (address_for_mpi(base) == base)
        return PMPI_Free_mem(base);
    if (--blocks == 0)
        device_free_all();
    return MPI_SUCCESS;
}
