// What MPI promises of one file on several hosts, each with its caches as stale as they can be
// made. nfs.sh runs this with folders as its arguments; those named "nolock" have locks on one host
// only.
//
// run: ranks=3 on=shm args="."
#include "files.h"
#include "support/random.h"
#include <fcntl.h>
#include <sys/stat.h>

#define BLOCK 1000
#define BLOCKS 6 // For each rank.
#define MOST (4 * BLOCKS * BLOCK)

static int rank, size;

static void barrier(void)
{
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void sync_barrier_sync(MPI_File file)
{
    CHECK_OK(MPI_File_sync(file));
    barrier();
    CHECK_OK(MPI_File_sync(file));
}

static void put(MPI_File file, MPI_Offset offset, int bytes, int key)
{
    static char data[MOST];
    pattern_fill(data, bytes, key);
    CHECK_OK(MPI_File_write_at(file, offset, data, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
}

// The file is that pattern and no more.
static void check_contents(MPI_File file, int bytes, int key)
{
    static char data[MOST + 1];
    MPI_Status status;
    CHECK_OK(MPI_File_read_at(file, 0, data, sizeof data, MPI_BYTE, &status));
    CHECK_EQ(count_in(&status, MPI_BYTE), bytes);
    CHECK_PATTERN(data, bytes, key);
    CHECK_EQ(size_of_file(file), bytes);
}

enum way { INDEPENDENT, NONBLOCKING, COLLECTIVE, ORDERED, SEPARATE_OPENS, WAYS };

static void write_blocks(MPI_File file, enum way way, const char *whole)
{
    static char mine[BLOCKS][BLOCK];
    MPI_Request requests[BLOCKS];
    for (int at = 0; at < BLOCKS; at++) {
        MPI_Offset offset = (MPI_Offset)(at * size + rank) * BLOCK;
        memcpy(mine[at], whole + offset, BLOCK);
        requests[at] = MPI_REQUEST_NULL;
        if (way == NONBLOCKING)
            CHECK_OK(MPI_File_iwrite_at(file, offset, mine[at], BLOCK, MPI_BYTE, &requests[at]));
        else if (way == ORDERED)
            CHECK_OK(MPI_File_write_ordered(file, mine[at], BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
        else if (way != COLLECTIVE)
            CHECK_OK(MPI_File_write_at(file, offset, mine[at], BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Waitall(BLOCKS, requests, MPI_STATUSES_IGNORE));
    if (way != COLLECTIVE)
        return;
    // The aggregators' chunks share pages.
    MPI_Datatype block;
    CHECK_OK(MPI_Type_contiguous(BLOCK, MPI_BYTE, &block));
    CHECK_OK(MPI_Type_commit(&block));
    view_every(file, block, rank, size, "native");
    set_hint(file, "cb_buffer_size", "1500");
    CHECK_OK(MPI_File_write_all(file, mine, BLOCKS, block, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Type_free(&block));
}

// Into a new file, and then over pages that every host has read.
static void check_adjacent_blocks(enum way way)
{
    static char whole[MOST];
    int bytes = size * BLOCKS * BLOCK;
    MPI_Comm comm = way == SEPARATE_OPENS ? MPI_COMM_SELF : MPI_COMM_WORLD;
    for (int key = 0; key < 2; key++) {
        pattern_fill(whole, bytes, key);
        MPI_File file =
            open_on(comm, "blocks", key ? MPI_MODE_RDWR : MPI_MODE_CREATE | MPI_MODE_WRONLY);
        barrier();
        write_blocks(file, way, whole);
        CHECK_OK(MPI_File_close(&file));
        barrier();
        file = open_on(MPI_COMM_WORLD, "blocks",
                       MPI_MODE_RDONLY | (key ? MPI_MODE_DELETE_ON_CLOSE : 0));
        check_contents(file, bytes, key);
        CHECK_OK(MPI_File_close(&file));
    }
}

// Each rank in turn has the file to itself, and writes into a page that its host has cached.
static void check_unique_opens(void)
{
    char whole[BLOCK];
    int bytes = 0, amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_UNIQUE_OPEN;
    pattern_fill(whole, BLOCK, 5);
    for (int turn = 0; turn < 2 * size; turn++, bytes += 100) {
        if (rank == turn % size) {
            MPI_File file = open_on(MPI_COMM_SELF, "unique", amode | MPI_MODE_APPEND);
            CHECK_OK(MPI_File_write(file, whole + bytes, 100, MPI_BYTE, MPI_STATUS_IGNORE));
            check_contents(file, bytes + 100, 5);
            CHECK_OK(MPI_File_close(&file));
        }
        barrier();
    }
    if (rank == 0)
        CHECK_OK(MPI_File_delete("unique", MPI_INFO_NULL));
}

static void check_shared_pointer(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "log");
    int records[4 * BLOCKS], seen = 0;
    for (int at = 0; at < BLOCKS; at++)
        CHECK_OK(MPI_File_write_shared(file, &(int){1 << (rank * BLOCKS + at)}, 1, MPI_INT,
                                       MPI_STATUS_IGNORE));
    sync_barrier_sync(file);
    CHECK_OK(MPI_File_read_at_all(file, 0, records, size * BLOCKS, MPI_INT, MPI_STATUS_IGNORE));
    for (int at = 0; at < size * BLOCKS; at++)
        seen |= records[at];
    CHECK_EQ(seen, (1 << size * BLOCKS) - 1);
    CHECK_OK(MPI_File_close(&file));
}

// Ranks take turns to rewrite the file, which also grows, and to cut it back.
static void check_syncs_and_sizes(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "turns");
    MPI_File reader = open_on(MPI_COMM_SELF, "turns", MPI_MODE_RDONLY);
    for (int turn = 0; turn < 2 * size; turn++) {
        int bytes = 3000 * (1 + turn / 2);
        if (rank == turn % size)
            put(file, 0, bytes, turn);
        sync_barrier_sync(file);
        CHECK_OK(MPI_File_sync(reader));
        check_contents(reader, bytes, turn);
        check_contents(file, bytes, turn);
        sync_barrier_sync(file);
    }
    CHECK_OK(MPI_File_close(&reader));
    for (int turn = 0; turn < 2; turn++) { // The second time, rank 0 remembers this very size.
        if (rank == size - 1)
            put(file, 0, 5000, 7);
        sync_barrier_sync(file);
        CHECK_OK(MPI_File_set_size(file, 100));
        check_contents(file, 100, 7);
        sync_barrier_sync(file);
    }
    CHECK_OK(MPI_File_close(&file));
}

static void check_preallocation_and_appending(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD, "grown", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    if (rank == size - 1)
        put(file, 0, 5000, 3);
    sync_barrier_sync(file);
    CHECK_OK(MPI_File_preallocate(file, 9000));
    CHECK_EQ(size_of_file(file), 9000);
    CHECK_OK(MPI_File_close(&file));

    char data[9000], zeros[4000] = {0};
    MPI_Offset position;
    file = open_on(MPI_COMM_WORLD, "grown",
                   MPI_MODE_RDWR | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_OK(MPI_File_get_position(file, &position));
    CHECK_EQ(position, 9000);
    CHECK_OK(MPI_File_read_at_all(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, 5000, 3);
    CHECK_BYTES(data + 5000, zeros, sizeof zeros);
    CHECK_OK(MPI_File_close(&file));
}

// Each host looks for a name just before another makes, moves or removes it.
static void check_names(void)
{
    MPI_File file;
    int exclusive = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR;
    CHECK_NE(access("folder", F_OK), 0);
    usleep(20000); // Longer than a tick of the server's clock.
    barrier();
    CHECK(rank || mkdir("folder", 0777) == 0);
    barrier();
    for (int key = 0; key < 2; key++) {
        file = open_on(MPI_COMM_WORLD, "folder/state", exclusive);
        if (rank == size - 1)
            put(file, 0, 10, key);
        sync_barrier_sync(file);
        check_contents(file, 10, key);
        CHECK_OK(MPI_File_close(&file));
        CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "folder/state", exclusive, MPI_INFO_NULL, &file),
                    MPI_ERR_FILE_EXISTS);
        CHECK(key || access("folder/old", F_OK) != 0);
        usleep(20000);
        barrier();
        CHECK(rank || rename("folder/state", "folder/old") == 0);
        barrier();
    }
    if (rank == size - 1)
        CHECK_OK(MPI_File_delete("folder/old", MPI_INFO_NULL));
    for (int turn = 0; turn < 5; turn++) {
        CHECK_CLASS(MPI_File_open(MPI_COMM_SELF, "brief", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                    MPI_ERR_NO_SUCH_FILE);
        barrier();
        file = scratch_file(MPI_COMM_WORLD, "brief");
        CHECK_OK(MPI_File_close(&file));
    }
    CHECK(rank || rmdir("folder") == 0);
}

// With no sync, a read finds the whole of some rank's write.
static void use_atomically(MPI_File file)
{
    static char data[MOST];
    for (int turn = 0; turn < 3; turn++) {
        memset(data, 1 + turn * size + rank, sizeof data);
        CHECK_OK(MPI_File_write_at(file, 10, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_File_read_at(file, 10, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_BYTES(data, data + 1, sizeof data - 1);
    }
    barrier();
    if (rank == 0)
        put(file, 0, MOST, 9);
    barrier();
    CHECK_OK(MPI_File_read_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, MOST, 9);
}

static void check_atomic_mode(bool has_locks)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "atomic");
    int code = MPI_File_set_atomicity(file, true);
    CHECK_CLASS(code, has_locks ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);
    if (has_locks)
        use_atomically(file);
    else
        check_error_says(code, "without nolock");

    // These need no locks between hosts.
    MPI_Comm host;
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
    MPI_File others[] = {open_on(MPI_COMM_WORLD, "atomic", MPI_MODE_RDONLY),
                         open_on(host, "atomic", MPI_MODE_RDWR)};
    for (size_t at = 0; at < LENGTH(others); at++) {
        CHECK_OK(MPI_File_set_atomicity(others[at], true));
        CHECK_OK(MPI_File_close(&others[at]));
    }
    CHECK_OK(MPI_Comm_free(&host));
    CHECK_OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK(size <= 4 && argc > 1);
    for (int at = 1; at < argc; at++) {
        CHECK_EQ(chdir(argv[at]), 0);
        for (enum way way = 0; way < WAYS; way++) {
            test_case("%s, way %d", argv[at], way);
            check_adjacent_blocks(way);
        }
        test_case("%s", argv[at]);
        check_unique_opens();
        check_shared_pointer();
        check_syncs_and_sizes();
        check_preallocation_and_appending();
        check_names();
        check_atomic_mode(!strstr(argv[at], "nolock"));
    }
    return MPI_Finalize();
}
