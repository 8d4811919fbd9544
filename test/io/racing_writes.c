// While rank 0 writes short runs over and over, the others write the bytes between them by every
// kind of call, and lengthen the file. It must end as a model of its bytes does.
//
// run: ranks=3 on=shm
#include "files.h"
#include "support/random.h"
#include <fcntl.h>
#include <pthread.h>

#define NAME "raced"

enum way { STRIDED, NONBLOCKING, CONTIGUOUS, SHARED, COLLECTIVE, ATOMIC, OWN_OPEN, POSIX, WAYS };

// The file is a table of cells. Each rank has a column, a second thread of rank 0 has the next, and
// any further one is nobody's.
static struct {
    int width, columns, rows[8];
    int64_t old_size, size;
    char *model;
} table;

static int rank, size;
static MPI_Datatype cell;

static int64_t offset_of(int row, int column)
{
    return ((int64_t)row * table.columns + column) * table.width;
}

static char *column_data(int column, int round)
{
    char *data = test_alloc((size_t)table.rows[column] * table.width);
    pattern_fill(data, (size_t)table.rows[column] * table.width, round * 8 + column);
    return data;
}

static void draw_table(struct rng *rng, int round)
{
    table.width = 1 + (int)rng_size(rng, 200);
    table.columns = size + 1 + (int)rng_below(rng, 2);
    for (int column = 0; column <= size; column++)
        table.rows[column] = (int)rng_between(rng, 100, 600);
    int64_t most = offset_of(700, 0);
    table.size = table.old_size = rng_one_in(rng, 2) ? 0 : rng_below(rng, most);
    table.model = memset(test_alloc(most), 0, most);
    memset(table.model, '#', table.old_size);
    for (int column = 0; column <= size; column++) {
        char *data = column_data(column, round);
        for (int64_t row = 0; row < table.rows[column]; row++)
            memcpy(table.model + offset_of((int)row, column), data + row * table.width,
                   table.width);
        int64_t end = offset_of(table.rows[column] - 1, column) + table.width;
        table.size = end > table.size ? end : table.size;
        free(data);
    }
}

static void write_cells(MPI_File file, enum way way, const char *data)
{
    int fd = open(NAME, O_WRONLY);
    for (int row = 0; row < table.rows[rank]; row++, data += table.width)
        if (way == POSIX)
            CHECK_EQ(pwrite(fd, data, table.width, offset_of(row, rank)), table.width);
        else
            CHECK_OK(MPI_File_write_at(file, row, data, 1, cell, MPI_STATUS_IGNORE));
    CHECK_EQ(close(fd), 0);
}

// `file` is open on all ranks. Calls that rank 0 would have to join need another handle.
static void write_column(MPI_File file, enum way way, MPI_Comm others, const char *data)
{
    int rows = table.rows[rank];
    MPI_Request request;
    bool reopens = way == SHARED || way == COLLECTIVE || way == ATOMIC || way == OWN_OPEN;
    if (reopens) {
        bool alone = way == SHARED || way == OWN_OPEN;
        file = open_on(alone ? MPI_COMM_SELF : others, NAME, MPI_MODE_WRONLY);
        view_every(file, cell, rank, table.columns, "native");
        set_hint(file, "cb_buffer_size", "20000");
        CHECK_OK(MPI_File_set_atomicity(file, way == ATOMIC));
    }
    if (way == CONTIGUOUS || way == POSIX) {
        write_cells(file, way, data);
    } else if (way == NONBLOCKING) {
        CHECK_OK(MPI_File_iwrite_at(file, 0, data, rows, cell, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else {
        CHECK_OK((way == SHARED       ? MPI_File_write_shared
                  : way == COLLECTIVE ? MPI_File_write_all
                                      : MPI_File_write)(file, data, rows, cell, MPI_STATUS_IGNORE));
    }
    if (reopens)
        CHECK_OK(MPI_File_close(&file));
}

static void *write_last_column(void *data)
{
    MPI_File file = open_on(MPI_COMM_SELF, NAME, MPI_MODE_RDWR);
    view_every(file, cell, size, table.columns, "native");
    CHECK_OK(MPI_File_write(file, data, table.rows[size], cell, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_close(&file));
    return data;
}

static void write_until_all_have(MPI_File file, const char *data, int round)
{
    pthread_t thread;
    MPI_Request request;
    void *threads_data;
    CHECK_EQ(pthread_create(&thread, NULL, write_last_column, column_data(size, round)), 0);
    CHECK_OK(MPI_Ibarrier(MPI_COMM_WORLD, &request));
    for (int done = false; !done;) {
        CHECK_OK(MPI_File_write_at(file, 0, data, table.rows[0], cell, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    }
    CHECK_EQ(pthread_join(thread, &threads_data), 0);
    free(threads_data);
}

static void lay_old_contents(void)
{
    char *old = memset(test_alloc(table.old_size + 1), '#', table.old_size);
    int fd = open(NAME, O_WRONLY | O_TRUNC);
    CHECK(write(fd, old, table.old_size) == table.old_size && close(fd) == 0);
    free(old);
}

static void check_contents(void)
{
    char *found = test_alloc(table.size + 1);
    int fd = open(NAME, O_RDONLY);
    CHECK(read(fd, found, table.size + 1) == table.size && close(fd) == 0);
    CHECK_BYTES(found, table.model, table.size);
    free(found);
}

static void race(MPI_File file, MPI_Comm others, int round)
{
    struct rng rng = rng_stream(round);
    MPI_Request request;
    draw_table(&rng, round);
    char *data = column_data(rank, round);
    CHECK_OK(MPI_Type_contiguous(table.width, MPI_BYTE, &cell));
    CHECK_OK(MPI_Type_commit(&cell));
    if (rank == 0)
        lay_old_contents();
    view_every(file, cell, rank, table.columns, "native");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        write_until_all_have(file, data, round);
        check_contents();
    } else {
        write_column(file, round % WAYS, others, data);
        CHECK_OK(MPI_Ibarrier(MPI_COMM_WORLD, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Type_free(&cell));
    free(data);
    free(table.model);
}

int main(void)
{
    MPI_Comm others;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0}));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_LT(size, LENGTH(table.rows));
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &others));
    MPI_File file = scratch_file(MPI_COMM_WORLD, NAME);
    for (int round = 0; round < WAYS * quick_or_full(8, 100); round++) {
        test_case("round %d, way %d", round, round % WAYS);
        race(file, others, round);
    }
    CHECK_OK(MPI_File_close(&file));
    CHECK_OK(MPI_Comm_free(&others));
    return MPI_Finalize();
}
