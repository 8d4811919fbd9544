// Ranks and threads that use one file at once: the shared pointer, atomic mode, holes that another
// is writing, and nonblocking collectives that are outstanding together.
//
// run: ranks=2,4 on=shm
// run: ranks=4 on=shm VERBATIM_IO_SUBGROUP_RANKS=2
// run: ranks=3 on=ib split=no
// run: ranks=3 on=tcp only=full
#include "files.h"
#include <pthread.h>
#include <time.h>

#define RECORDS 100
#define THREADS 2

static int rank, size;

static MPI_Offset shared_position(MPI_File file)
{
    MPI_Offset position;
    CHECK_OK(MPI_File_get_position_shared(file, &position));
    return position;
}

static void *append_records(void *file)
{
    static _Atomic int threads;
    int writer = rank * THREADS + threads++;
    for (int at = 0; at < RECORDS; at++) {
        int record[] = {writer, at};
        MPI_Request request;
        if (at % 2) {
            CHECK_OK(MPI_File_write_shared(file, record, 2, MPI_INT, MPI_STATUS_IGNORE));
        } else {
            CHECK_OK(MPI_File_iwrite_shared(file, record, 2, MPI_INT, &request));
            CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        }
    }
    return NULL;
}

// Every record is there once, whole, and after its writer's earlier ones.
static void check_shared_pointer(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "shared");
    view_every(file, MPI_INT, 1, 2, "native");
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_create(&threads[at], NULL, append_records, file), 0);
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_join(threads[at], NULL), 0);
    CHECK_OK(MPI_File_sync(file));
    int total = size * THREADS * RECORDS, *seen = test_alloc(sizeof(int[size][THREADS])), record[2];
    CHECK_EQ(shared_position(file), 2 * total);
    for (MPI_Offset at = 0; at < total; at++) {
        CHECK_OK(MPI_File_read_at(file, 2 * at, record, 2, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(record[0] >= 0 && record[0] < size * THREADS);
        CHECK_EQ(record[1], seen[record[0]]++);
    }

    CHECK_OK(MPI_File_seek_shared(file, -2L * total, MPI_SEEK_END));
    int got = 0;
    for (MPI_Status status;; got++) {
        MPI_Request request;
        CHECK_OK(got % 2 ? MPI_File_read_shared(file, record, 2, MPI_INT, &status)
                         : MPI_File_iread_shared(file, record, 2, MPI_INT, &request));
        if (got % 2 == 0)
            CHECK_OK(MPI_Wait(&request, &status));
        if (count_in(&status, MPI_INT) == 0)
            break;
    }
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(got, total);
    free(seen);
    CHECK_OK(MPI_File_close(&file));
}

// Rank r writes its number r times, in two rounds.
static void check_ordered(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "ordered");
    char mine[8], all[64];
    MPI_Status status;
    memset(mine, rank, sizeof mine);
    CHECK_OK(MPI_File_write_ordered(file, mine, rank, MPI_CHAR, &status));
    CHECK_OK(MPI_File_write_ordered_begin(file, mine, rank, MPI_CHAR));
    CHECK_OK(MPI_File_write_ordered_end(file, mine, &status));
    CHECK_EQ(shared_position(file), size * (size - 1));
    CHECK_OK(MPI_File_sync(file));
    CHECK_OK(MPI_File_read_at(file, 0, all, sizeof all, MPI_CHAR, &status));
    CHECK_EQ(count_in(&status, MPI_CHAR), size * (size - 1));
    for (int turn = 0, at = 0; turn < 2 * size; turn++)
        for (int copy = 0; copy < turn % size; copy++)
            CHECK_EQ(all[at++], turn % size);
    CHECK_OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    memset(all, -1, sizeof all);
    CHECK_OK(MPI_File_read_ordered(file, all, rank, MPI_CHAR, &status));
    CHECK_OK(MPI_File_read_ordered_begin(file, all + 8, rank, MPI_CHAR));
    CHECK_OK(MPI_File_read_ordered_end(file, all + 8, &status));
    CHECK_BYTES(all, mine, rank);
    CHECK_BYTES(all + 8, mine, rank);
    CHECK_OK(MPI_File_close(&file));
}

static void check_sequential(void)
{
    MPI_File file;
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "sequential",
                           MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL |
                               MPI_MODE_DELETE_ON_CLOSE,
                           MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_write_shared(file, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                               MPI_INFO_NULL));
    CHECK_OK(MPI_File_get_view(file, &displacement, &etype, &filetype, representation));
    CHECK(displacement == 3L * size && etype == MPI_INT && filetype == MPI_INT);
    CHECK_CLASS(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE),
                MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_OK(MPI_File_close(&file));
}

// Rank 0 makes no MPI call until rank 1 has moved the pointer and taken part in a collective write.
static void check_progress_without_rank_0(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "progress");
    MPI_Request request;
    int values[64] = {0};
    view_every(file, MPI_INT, rank, size, "native");
    CHECK_OK(MPI_File_iwrite_at_all(file, 0, values, LENGTH(values), MPI_INT, &request));
    while (rank == 0 && access("moved", F_OK) != 0)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (rank == 1) {
        CHECK_OK(MPI_File_write_shared(file, values, 1, MPI_INT, MPI_STATUS_IGNORE));
        FILE *sign = fopen("moved", "w");
        CHECK(sign && fclose(sign) == 0);
    }
    CHECK_OK(MPI_File_close(&file));
}

// All write the same scattered places, and a read never sees a mixture.
static void check_atomic_mode(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "atomic");
    int values[200], atomic;
    view_every(file, MPI_INT, 0, 3, "native");
    CHECK_OK(MPI_File_set_atomicity(file, 1));
    CHECK_OK(MPI_File_get_atomicity(file, &atomic));
    CHECK(atomic);
    for (int round = 0; round < (test_is_emulated() ? 10 : 100); round++) {
        for (size_t at = 0; at < LENGTH(values); at++)
            values[at] = round * size + rank;
        CHECK_OK(MPI_File_write_at(file, 0, values, LENGTH(values), MPI_INT, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_File_read_at(file, 0, values, LENGTH(values), MPI_INT, MPI_STATUS_IGNORE));
        for (size_t at = 1; at < LENGTH(values); at++)
            CHECK_EQ(values[at], values[0]);
    }
    CHECK_OK(MPI_File_close(&file));
}

// While a collective write is under way, each rank fills its holes through another handle.
static void check_holes(void)
{
    enum { COUNT = 500 };
    MPI_File file = scratch_file(MPI_COMM_WORLD, "holes"), holes;
    CHECK_OK(MPI_File_open(MPI_COMM_SELF, "holes", MPI_MODE_RDWR, MPI_INFO_NULL, &holes));
    view_every(file, MPI_INT, rank, 2 * size, "native");
    view_every(holes, MPI_INT, size + rank, 2 * size, "native");
    for (int round = 1; round <= (test_is_emulated() ? 3 : 20); round++) {
        int values[COUNT], found[COUNT];
        MPI_Request request;
        for (int at = 0; at < COUNT; at++)
            values[at] = (round * COUNT + at) * size + rank;
        CHECK_OK(MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request));
        CHECK_OK(MPI_File_write_at(holes, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
        for (int side = 0; side < 2; side++) {
            CHECK_OK(
                MPI_File_read_at(side ? holes : file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE));
            CHECK_BYTES(found, values, sizeof values);
        }
    }
    CHECK_OK(MPI_File_close(&holes));
    CHECK_OK(MPI_File_close(&file));
}

// Starting one waits for no other rank, and they may be completed in any order.
static void check_outstanding_collectives(void)
{
    enum { CALLS = 6, COUNT = 300 };
    static int values[CALLS][COUNT], found[CALLS][COUNT];
    MPI_File file = scratch_file(MPI_COMM_WORLD, "outstanding");
    MPI_Request requests[CALLS];
    view_every(file, MPI_INT, rank, size, "native");
    if (rank == 1)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int call = 0; call < CALLS; call++) {
        for (int at = 0; at < COUNT; at++)
            values[call][at] = (call * COUNT + at) * size + rank;
        CHECK_OK(MPI_File_iwrite_all(file, values[call], COUNT, MPI_INT, &requests[call]));
    }
    if (rank == 0)
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD));
    for (int call = 0; call < CALLS; call++)
        CHECK_OK(MPI_Wait(&requests[(call + rank) % CALLS], MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_read_at_all(file, 0, found, CALLS * COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_BYTES(found, values, sizeof values);
    CHECK_OK(MPI_File_close(&file));
}

int main(void)
{
    int level;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    check_shared_pointer();
    check_ordered();
    check_sequential();
    check_progress_without_rank_0();
    check_atomic_mode();
    check_holes();
    check_outstanding_collectives();
    return MPI_Finalize();
}
