// Ranks are killed at seeded moments in file calls of every kind. Survivors hear of it through the
// file's handler, never hang, read nothing wrong, and can close the file.
//
// run: ranks=6 on=shm mpirun="--with-ft"
// run: ranks=7 on=shm mpirun="--with-ft" VERBATIM_IO_SUBGROUP_RANKS=2
// run: ranks=4 on=ib,mixed mpirun="--with-ft"
// run: ranks=16 on=shm mpirun="--with-ft" only=full limit=300
// run: ranks=4 on=tcp mpirun="--with-ft" only=full
#include "files.h"
#include "support/kill.h"

#define MOST 20000

static int handled;

static void count_error(MPI_File *file, int *code, ...)
{
    (void)file;
    CHECK_CLASS(*code, MPIX_ERR_PROC_FAILED);
    handled++;
}

static int failed;

static bool tally(bool succeeded)
{
    failed += !succeeded;
    CHECK_EQ(handled, failed);
    return succeeded;
}

#define WORKED(call) tally(SUCCEEDED(call))

static bool set_view(MPI_File file, MPI_Comm comm)
{
    MPI_Datatype tile;
    CHECK_OK(MPI_Type_create_resized(MPI_INT, 0, size_of(comm) * (MPI_Aint)sizeof(int), &tile));
    CHECK_OK(MPI_Type_commit(&tile));
    bool worked = WORKED(MPI_File_set_view(file, rank_in(comm) * (MPI_Offset)sizeof(int), MPI_INT,
                                           tile, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_Type_free(&tile));
    return worked;
}

static bool write_and_read(MPI_File file, struct rng *rng, uint64_t key)
{
    static int out[MOST], in[MOST];
    int count = (int)rng_size(rng, MOST), half = count / 2;
    MPI_Request requests[2];
    pattern_fill(out, count * sizeof(int), key);
    bool worked;
    if (rng_one_in(rng, 2)) {
        worked = WORKED(MPI_File_write_at_all(file, 0, out, count, MPI_INT, MPI_STATUS_IGNORE));
    } else {
        CHECK_OK(MPI_File_iwrite_at_all(file, 0, out, half, MPI_INT, &requests[0]));
        CHECK_OK(
            MPI_File_iwrite_at_all(file, half, out + half, count - half, MPI_INT, &requests[1]));
        worked = WORKED(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
        worked &= WORKED(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_File_read_at_all_begin(file, 0, in, count, MPI_INT));
    worked &= WORKED(MPI_File_read_at_all_end(file, in, MPI_STATUS_IGNORE));
    if (worked)
        CHECK_PATTERN(in, count * sizeof(int), key);
    return worked;
}

static bool do_something(MPI_File file, MPI_Comm comm, struct rng *rng)
{
    int value;
    switch (rng_below(rng, 9)) {
    case 0:
        return WORKED(MPI_File_sync(file));
    case 1:
        return WORKED(MPI_File_preallocate(file, 1000));
    case 2:
        return WORKED(MPI_File_set_atomicity(file, rng_one_in(rng, 2)));
    case 3:
        return WORKED(MPI_File_read_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    case 4:
        return WORKED(MPI_File_read_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    case 5:
        return WORKED(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    default:
        return write_and_read(file, rng, rng_next(rng) + rank_in(comm));
    }
}

// Some ranks close at their first error, and others go on with all their calls.
static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    char name[32];
    MPI_File file;
    snprintf(name, sizeof name, "step%d", step);
    int amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    if (!SUCCEEDED(MPI_File_open(comm, name, amode, MPI_INFO_NULL, &file)))
        return false;
    MPI_Errhandler handler;
    CHECK_OK(MPI_File_create_errhandler(count_error, &handler));
    CHECK_OK(MPI_File_set_errhandler(file, handler));
    CHECK_OK(MPI_Errhandler_free(&handler));
    bool worked = set_view(file, comm), persists = worked && (rank_in(comm) + step) % 2;
    for (int64_t calls = rng_size(rng, 15); calls > 0 && (worked || persists); calls--)
        worked &= do_something(file, comm, rng);
    worked &= WORKED(MPI_File_close(&file));
    CHECK_EQ(file, MPI_FILE_NULL);
    return worked;
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    MPI_Comm survivors = work_while_ranks_die(work);
    CHECK_OK(MPI_Comm_free(&survivors));
    return MPI_Finalize();
}
