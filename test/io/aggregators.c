// A collector keeps the views of only those ranks whose accesses have reached its chunks, and
// gets the others' when they do.
//
// build: static
// run: ranks=4 on=shm,ib
// run: ranks=4 on=tcp
#include "files.h"
#include "io/file.h"

#define CHUNK 64 // Bytes, which hold one pair of ranks' ints.
#define COUNT (CHUNK / 2 / (int)sizeof(int))

static int views_kept(MPI_File handle)
{
    const struct vb_file *file = (const struct vb_file *)handle;
    int count = 0;
    for (size_t position = 0; vb_rank_table_next(&file->views, &position);)
        count++;
    return count;
}

static void write_chunk(MPI_File file, int chunk, int rank)
{
    int values[COUNT];
    for (int at = 0; at < COUNT; at++)
        values[at] = (chunk * COUNT + at) * 2 + rank % 2;
    CHECK_OK(MPI_File_write_at_all(file, (MPI_Offset)chunk * COUNT, values, rank < 2 ? COUNT : 0,
                                   MPI_INT, MPI_STATUS_IGNORE));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_File file = scratch_file(MPI_COMM_WORLD, "pairs");
    set_hint(file, "cb_nodes", "4");
    set_hint(file, "cb_buffer_size", "64");
    view_every(file, MPI_INT, rank % 2, 2, "native");
    struct counter two_phase = counter_start("io_two_phase_calls");
    for (int chunk = 0; chunk < 2 * size; chunk++) {
        write_chunk(file, chunk, rank);
        CHECK_EQ(views_kept(file), rank > chunk ? 0 : rank < 2 ? 1 : 2);
    }
    CHECK_EQ(counter_finish(two_phase), 2 * size);

    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_EQ(views_kept(file), 0);
    for (int at = 0, value; at < 2 * size * 2 * COUNT; at++) {
        CHECK_OK(MPI_File_read_at(file, at, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
        CHECK_EQ(value, at);
    }
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
