// On a host's own disk, runs of 16 KiB are written directly, and shorter ones through aggregators.
//
// build: static
// run: ranks=2 on=shm
#include "files.h"
#include "io/file.h"
#include "support/random.h"

enum { RUNS = 4 };

static int64_t aggregated_calls(MPI_File file, int run)
{
    int rank = rank_in(MPI_COMM_WORLD), size = RUNS * run;
    MPI_Datatype block;
    CHECK_OK(MPI_Type_contiguous(run, MPI_BYTE, &block));
    CHECK_OK(MPI_Type_commit(&block));
    view_every(file, block, rank, 2, "native");
    char *data = test_alloc(size);
    pattern_fill(data, size, run + rank);
    struct counter two_phase = counter_start("io_two_phase_calls");
    CHECK_OK(MPI_File_write_at_all(file, 0, data, RUNS, block, MPI_STATUS_IGNORE));
    memset(data, 0, size);
    CHECK_OK(MPI_File_read_at(file, 0, data, RUNS, block, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, size, run + rank);
    free(data);
    CHECK_OK(MPI_Type_free(&block));
    return counter_finish(two_phase);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    MPI_File file = scratch_file(MPI_COMM_WORLD, "runs");
    struct vb_file *inside = (struct vb_file *)file;
    if (inside->system != VB_FS_LOCAL)
        test_skip("the scratch folder is on no local disk of a known kind");
    CHECK_EQ(aggregated_calls(file, 16 << 10), 0);
    CHECK(inside->has_long_runs);
    CHECK_EQ(aggregated_calls(file, 15 << 10), 1);
    CHECK(!inside->has_long_runs);

    test_case("one rank sees the file over a network");
    inside->system = rank_in(MPI_COMM_WORLD) == 0 ? VB_FS_LOCAL : VB_FS_OTHER;
    CHECK_EQ(aggregated_calls(file, 255 << 10), 1);
    CHECK_EQ(aggregated_calls(file, 256 << 10), 0);
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
