// A large job runs dense exchanges, a window, a split and a collective write, also on adapters that
// have far too few queue pairs for every pair of ranks. With -v it shows what each step has cost.
//
// run: ranks=24 on=mixed hosts=3 device=mlx5 STRICT_HOST_RANKS=8 STRICT_MAX_QP=64
// run: ranks=16,64,256 on=mixed hosts=8 device=lid only=full limit=900 sanitize=no
// run: ranks=1024 on=mixed hosts=8 device=lid STRICT_HOST_RANKS=128 STRICT_MAX_QP=4096 VERBATIM_IB_TIMEOUT=1200s VERBATIM_P2P_SLEEP_AFTER=0 only=full limit=3600 sanitize=no
#include "scale/exchange.h"

#define WRITE_ROWS 4
#define WINDOW_TARGETS 8
#define RESIDENT_KIB_MAX (64 << 10)

static void alltoall(void)
{
    uint64_t *out = test_alloc(16 * (size_t)size), *in = out + size;
    for (int to = 0; to < size; to++)
        out[to] = key_of(rank, to, 0);
    CHECK_OK(MPI_Alltoall(out, 1, MPI_UINT64_T, in, 1, MPI_UINT64_T, MPI_COMM_WORLD));
    for (int from = 0; from < size; from++)
        CHECK(in[from] == key_of(from, rank, 0));
    free(out);
}

// Into three parts, each in the reverse order.
static void split(void)
{
    MPI_Comm part;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 3, -rank, &part));
    int higher = (size - 1 - rank) / 3, members = higher + 1 + rank / 3;
    CHECK_EQ(rank_in(part), higher);
    CHECK_EQ(size_of(part), members);
    int *ranks = test_alloc(members * sizeof *ranks);
    CHECK_OK(MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, part));
    for (int member = 0; member < members; member++)
        CHECK_EQ(ranks[member], rank + 3 * (higher - member));
    free(ranks);
    CHECK_OK(MPI_Comm_free(&part));
}

static void check_file(const char *path)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    uint64_t word;
    for (int at = 0; at < WRITE_ROWS * size; at++)
        CHECK(fread(&word, 8, 1, file) == 1 && word == key_of(at % size, 0, at / size));
    CHECK_EQ(fread(&word, 1, 1, file), 0);
    fclose(file);
}

// Each rank has a column of the file.
static void write_collectively(void)
{
    uint64_t words[WRITE_ROWS];
    for (int row = 0; row < WRITE_ROWS; row++)
        words[row] = key_of(rank, 0, row);
    MPI_Datatype column;
    MPI_File file;
    CHECK_OK(MPI_Type_vector(WRITE_ROWS, 1, size, MPI_UINT64_T, &column));
    CHECK_OK(MPI_Type_commit(&column));
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "columns", MPI_MODE_CREATE | MPI_MODE_WRONLY,
                           MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_set_view(file, 8 * (MPI_Offset)rank, MPI_UINT64_T, column, "native",
                               MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_all(file, words, WRITE_ROWS, MPI_UINT64_T, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_close(&file));
    CHECK_OK(MPI_Type_free(&column));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0)
        check_file("columns");
}

static int64_t resident_kib(void)
{
    int64_t kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "RssAnon:", 8) == 0 || strncmp(line, "RssShmem:", 9) == 0)
            kib += strtol(strchr(line, ':') + 1, NULL, 10);
    fclose(status);
    return kib;
}

static void report(const char *step, struct counter peers)
{
    int64_t most[] = {counter_level("ib_queue_pairs"), counter_read(peers), resident_kib()};
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, most, 3, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD));
    if (rank == 0)
        printf("%-9s at most %ld queue pairs, %ld verbs peers and %ld KiB resident\n", step,
               most[0], most[1], most[2]);
    fflush(stdout);
    CHECK(most[2] <= RESIDENT_KIB_MAX || getenv("TEST_SANITIZED"));
}

int main(void)
{
    struct counter peers = counter_start("ib_connections");
    start();
    report("init", peers);
    alltoall();
    report("alltoall", peers);
    split();
    report("split", peers);
    write_collectively();
    report("write", peers);
    struct slots slots = slots_open(WINDOW_TARGETS);
    slots_close(&slots, put_and_add(&slots));
    report("window", peers);
    exchange_messages(size - 1, 0, 1200);
    report("all pairs", peers);
    counter_finish(peers);
    return MPI_Finalize();
}
