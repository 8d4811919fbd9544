// Writes and reads of one file, in which the ranks' blocks take turns. The file is made in the
// working directory. Only the checkpoint is synced: the other times are those of the page cache.
#include "harness.h"
#include <unistd.h>

#define FILE_BYTES (16L << 20)
#define CHECKPOINT_BYTES (128L << 20)
#define MOST_BLOCKS (1L << 18)
#define NAME_BYTES 64

enum kind { COLLECTIVE_WRITES, INDEPENDENT_WRITES, READS, KINDS };

static MPI_File file = MPI_FILE_NULL;
static uint64_t *words;
static uint64_t serial;

static MPI_File create(const char *purpose, int amode, char name[static NAME_BYTES])
{
    static int count;
    MPI_File created;
    snprintf(name, NAME_BYTES, "bench-%s-%d-%d.tmp", purpose, (int)getpid(), count++);
    MPI_Bcast(name, NAME_BYTES, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_EXCL | amode, MPI_INFO_NULL,
                  &created);
    if (!words)
        words = bench_alloc(FILE_BYTES / bench_size);
    return created;
}

static void close_file(void)
{
    if (file != MPI_FILE_NULL)
        MPI_File_close(&file);
}

// Returns the bytes that each rank has. Each row gets a new file, since the writes that filled the
// page cache decide the size of its pages, and so the cost of later ones.
static long interleave(long block, enum kind kind)
{
    static long row;
    if (row != block * KINDS + kind) {
        close_file();
        file = create("files", MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, (char[NAME_BYTES]){0});
        row = block * KINDS + kind;
    }
    long blocks = FILE_BYTES / bench_size / block;
    int length = (int)block / 8;
    MPI_Datatype mine;
    MPI_Type_vector((int)blocks, length, length * bench_size, MPI_UINT64_T, &mine);
    MPI_Type_commit(&mine);
    MPI_File_set_view(file, bench_rank * block, MPI_UINT64_T, mine, "native", MPI_INFO_NULL);
    MPI_Type_free(&mine);
    return blocks * block;
}

static void renew(long bytes)
{
    serial += bench_rank + 1;
    bench_write(words, bytes, serial);
}

static void write_all(long bytes)
{
    renew(bytes);
    MPI_File_write_at_all(file, 0, words, (int)bytes / 8, MPI_UINT64_T, MPI_STATUS_IGNORE);
}

static void writes(long rounds, long block)
{
    long bytes = interleave(block, COLLECTIVE_WRITES);
    for (long round = 0; round < rounds; round++)
        write_all(bytes);
}

// Some libraries make a system call for each block, so there is a limit to those.
static void independent_writes(long rounds, long block)
{
    long bytes = interleave(block, INDEPENDENT_WRITES);
    if (bytes > MOST_BLOCKS / bench_size * block)
        bytes = MOST_BLOCKS / bench_size * block;
    for (long round = 0; round < rounds; round++) {
        renew(bytes);
        MPI_File_write_at(file, 0, words, (int)bytes / 8, MPI_UINT64_T, MPI_STATUS_IGNORE);
    }
}

// Each rank has one run, as long as the number of ranks makes it.
static void contiguous_writes(long rounds, long file_bytes)
{
    writes(rounds, file_bytes / bench_size / 8 * 8);
}

// A new file, from its creation until it is on the storage device and closed.
static void checkpoints(long rounds, long most)
{
    long block = most < FILE_BYTES / bench_size ? most : FILE_BYTES / bench_size / 8 * 8;
    long blocks = CHECKPOINT_BYTES / bench_size / block;
    for (long round = 0; round < rounds; round++) {
        char name[NAME_BYTES];
        double start = MPI_Wtime();
        MPI_File checkpoint = create("checkpoint", MPI_MODE_WRONLY, name);
        for (long at = 0; at < blocks; at++) {
            renew(block);
            MPI_File_write_at(checkpoint, (bench_rank * blocks + at) * block, words, (int)block / 8,
                              MPI_UINT64_T, MPI_STATUS_IGNORE);
        }
        MPI_File_sync(checkpoint);
        MPI_File_close(&checkpoint);
        MPI_Barrier(MPI_COMM_WORLD);
        bench_counted += MPI_Wtime() - start;
        if (bench_rank == 0)
            MPI_File_delete(name, MPI_INFO_NULL);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void reads(long rounds, long block)
{
    static long written_with;
    long bytes = interleave(block, READS);
    if (written_with != block)
        write_all(bytes);
    written_with = block;
    for (long round = 0; round < rounds; round++) {
        memset(words, 0, bytes);
        MPI_File_read_at_all(file, 0, words, (int)bytes / 8, MPI_UINT64_T, MPI_STATUS_IGNORE);
        bench_check(bench_holds(words, bytes, serial), "the file");
    }
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"write-all-8B", writes, 8, 0, FILE_BYTES},
        {"write-all-1KiB", writes, 1024, 0, FILE_BYTES},
        {"write-all-64KiB", writes, 65536, 0, FILE_BYTES},
        {"write-all-contiguous", contiguous_writes, FILE_BYTES, 0, FILE_BYTES},
        {"write-strided-8B", independent_writes, 8, 0, 8 * MOST_BLOCKS},
        {"write-strided-1KiB", independent_writes, 1024, 0, FILE_BYTES},
        {"write-checkpoint", checkpoints, 1L << 20, 0, CHECKPOINT_BYTES},
        {"read-all-8B", reads, 8, 0, FILE_BYTES},
        {"read-all-1KiB", reads, 1024, 0, FILE_BYTES},
    };
    return bench_main(argc, argv, rows, sizeof rows / sizeof *rows, close_file);
}
