// Ranks far from rank 0 use the shared pointer through another, while that one computes, and then
// while it dies at a seeded moment. Every record gets a place of its own, and none is left empty.
//
// run: ranks=36 on=shm mpirun="--with-ft"
// run: ranks=36 on=mixed hosts=18 device=mlx5 mpirun="--with-ft" only=full limit=300
#include "files.h"
#include "support/kill.h"
#include <fcntl.h>

#define RELAY 32 // Those above ask through it.
#define RECORDS 200

static int rank, size;

static void append(MPI_File file, int first)
{
    for (int record = first; record < first + RECORDS; record++)
        CHECK_OK(MPI_File_write_shared(file, &(int){(rank - RELAY - 1) * 2 * RECORDS + record}, 1,
                                       MPI_INT, MPI_STATUS_IGNORE));
}

// With no call of MPI.
static void await_records(int count)
{
    int fd = open("log", O_RDONLY);
    while (lseek(fd, 0, SEEK_END) < count * (off_t)sizeof(int))
        usleep(200);
    close(fd);
}

static void check_records(MPI_File file, int count)
{
    static int records[8 * RECORDS], next[4];
    CHECK_EQ(size_of_file(file), count * sizeof(int));
    CHECK_OK(MPI_File_read_at(file, 0, records, count, MPI_INT, MPI_STATUS_IGNORE));
    for (int at = 0; at < count; at++)
        CHECK_EQ(records[at] % (2 * RECORDS), next[records[at] / (2 * RECORDS)]++);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    int each_time = (size - RELAY - 1) * RECORDS;
    MPI_File file = scratch_file(MPI_COMM_WORLD, "log");
    if (rank > RELAY)
        append(file, 0);
    else if (rank % RELAY == 0)
        await_records(each_time);
    CHECK_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0}));

    if (rank > RELAY)
        append(file, RECORDS);
    if (rank == RELAY) {
        struct rng rng = rng_stream(0);
        await_records(each_time + (int)rng_below(&rng, each_time / 2));
        raise(SIGKILL);
    }
    CHECK_CLASS(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0}), MPIX_ERR_PROC_FAILED);
    if (rank == 0)
        check_records(file, 2 * each_time);
    CHECK_CLASS(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    return MPI_Finalize();
}
