// Large messages are right whatever happens to their buffers' pages between sends, and whatever
// cannot be pinned or watched.
//
// run: ranks=2 on=ib
// run: ranks=2 on=ib memlock=8M args=limited
// run: ranks=2 on=ib deny=userfaultfd args=uncached
#include "ib/large_messages.h"
#include <sys/wait.h>

static bool is_cached;

static void check_reuse(void)
{
    test_case("reuse");
    char *buffer = map(NULL, SIZE);
    struct counter hits = counter_start("ib_registration_hits");
    struct counter misses = counter_start("ib_registration_misses");
    struct counter checks = counter_start("ib_registration_checks");
    bool is_alone = hide_threads_of_device(true);
    int64_t pinned = counter_level("ib_pinned_bytes");
    for (int round = 0; round < 6; round++)
        pass_new(round % 2, buffer, SIZE);
    pass_new(0, buffer + 5000, SIZE / 2);
    // One miss for each of the two rights.
    CHECK_EQ(counter_finish(misses), is_cached ? 2 : 0);
    CHECK_EQ(counter_finish(hits), is_cached ? 5 : 0);
    CHECK_LE(counter_finish(checks), is_alone ? 0 : 7);
    hide_threads_of_device(false);
    CHECK_EQ(counter_level("ib_pinned_bytes"), pinned + (is_cached ? SIZE : 0));

    test_case("freed memory is unpinned with no further message");
    CHECK_EQ(munmap(buffer, SIZE), 0);
    while (counter_level("ib_pinned_bytes") > pinned)
        usleep(1000);
}

static void replace_pages(char *start, size_t size, int how)
{
    if (how == 0) {
        map(start, size);
    } else if (how == 1) {
        CHECK_EQ(madvise(start, size, MADV_DONTNEED), 0);
    } else {
        char *other = map(NULL, size);
        CHECK(mremap(other, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    }
}

// Overlapping parts of one area are sent and received, and others lose their pages in between.
static void check_random_changes(void)
{
    enum { PAGES = 64 };
    size_t page = getpagesize();
    char *area = map(NULL, PAGES * page);
    struct rng shared = rng_stream(2), own = rng_stream(rank);
    for (int64_t round = 0; round < quick_or_full(60, 2000); round++) {
        test_case("random changes, round %d", (int)round);
        int64_t size = rng_between(&shared, 9 * KIB, SIZE);
        pass_new((int)rng_below(&shared, 2), area + rng_below(&own, (int64_t)(PAGES * page) - size),
                 size);
        int64_t first = rng_below(&own, PAGES), count = 1 + rng_size(&own, PAGES - first - 1);
        if (rng_one_in(&own, 2))
            replace_pages(area + first * page, count * page, (int)rng_below(&own, 3));
    }
    CHECK_EQ(munmap(area, PAGES * page), 0);
}

static void check_remapping(void)
{
    test_case("unmapped and mapped again");
    char *buffer = map(NULL, 4 * SIZE);
    pass_new(0, buffer + SIZE, SIZE);
    CHECK_EQ(munmap(buffer + SIZE, SIZE), 0);
    pass_new(0, map(buffer + SIZE, SIZE), SIZE);
    CHECK_EQ(munmap(buffer, 4 * SIZE), 0);

    test_case("a mapping that was sent from in part can still be moved");
    buffer = map(NULL, 4 * SIZE);
    pass_new(0, buffer + SIZE, SIZE);
    char *moved =
        mremap(buffer, 4 * SIZE, 4 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL, 4 * SIZE));
    CHECK(moved != MAP_FAILED);
    pass_new(0, map(buffer, 4 * SIZE) + SIZE, SIZE);
    pass_new(0, moved + SIZE, SIZE);
    CHECK_EQ(munmap(buffer, 4 * SIZE) | munmap(moved, 4 * SIZE), 0);

    test_case("the heap");
    for (int round = 0; round < 6; round++) {
        size_t size = round % 2 ? SIZE : 4 * SIZE;
        buffer = test_alloc(size);
        pass_new(0, buffer, size);
        free(buffer);
    }
}

static void check_read_only(void)
{
    test_case("read-only");
    static const char constant[SIZE] = {1, 2, 3};
    char *buffer = map(NULL, 2 * SIZE);
    if (rank == 0) {
        CHECK_OK(MPI_Send(constant, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
        pattern_fill(buffer, 2 * SIZE, 7);
        CHECK_EQ(mprotect(buffer, SIZE, PROT_READ), 0);
    } else {
        CHECK_OK(MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_BYTES(buffer, constant, SIZE);
    }
    pass(0, buffer, 2 * SIZE, 7);
    test_case("the writable half of a buffer that was sent whole");
    pass_new(1, buffer + SIZE, SIZE);
    test_case("writable again");
    CHECK_EQ(mprotect(buffer, SIZE, WRITABLE), 0);
    pass_new(0, buffer, 2 * SIZE);
    CHECK_EQ(munmap(buffer, 2 * SIZE), 0);
}

static void check_read_only_file(void)
{
    test_case("a read-only shared mapping");
    int file = memfd_create("buffer", 0);
    CHECK_EQ(ftruncate(file, SIZE), 0);
    char *buffer = mmap(NULL, SIZE, WRITABLE, MAP_SHARED, file, 0);
    CHECK(buffer != MAP_FAILED);
    if (rank == 0) {
        pattern_fill(buffer, SIZE, 9);
        CHECK(mmap(buffer, SIZE, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) == buffer);
    }
    pass(0, buffer, SIZE, 9);
    CHECK_EQ(munmap(buffer, SIZE) | close(file), 0);
}

static void check_fork(void)
{
    test_case("after a fork");
    char *buffer = map(NULL, SIZE);
    pattern_fill(buffer, SIZE, 11);
    pass(0, buffer, SIZE, 11);
    pid_t child = fork();
    if (child == 0)
        _exit(pattern_mismatch(buffer, SIZE, 11) == SIZE && munmap(buffer, SIZE) == 0 ? 0 : 1);
    pass_new(0, buffer, SIZE);
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    CHECK_EQ(munmap(buffer, SIZE), 0);
}

static void check_limit(void)
{
    test_case("more buffers than can be pinned together");
    char *area = map(NULL, 9 * MIB);
    struct counter evictions = counter_start("ib_registration_evictions");
    struct counter packed = counter_start("p2p_ib_packed_bytes");
    for (size_t at = 0; at < 8; at++)
        pass_new(0, area + at * MIB, MIB);
    CHECK_GT(counter_finish(evictions), 0);
    CHECK_EQ(counter_read(packed), 0);

    test_case("a quarter of the limit stays free for connections");
    CHECK_LE(counter_level("ib_pinned_bytes"), 6 * MIB);

    test_case("a buffer over the limit");
    struct counter refusals = counter_start("ib_registration_failures");
    pass_new(0, area, 9 * MIB);
    CHECK_EQ(counter_finish(packed), rank == 0 ? 9 * MIB : 0);
    CHECK_EQ(counter_finish(refusals), rank == 0);
    CHECK_EQ(munmap(area, 9 * MIB), 0);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    const char *mode = argc > 1 ? argv[1] : "";
    rank = rank_in(MPI_COMM_WORLD);
    is_cached = strcmp(mode, "uncached") != 0;
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    check_reuse();
    check_random_changes();
    check_remapping();
    check_read_only();
    check_read_only_file();
    check_fork();
    if (strcmp(mode, "limited") == 0)
        check_limit();
    CHECK_OK(MPI_Finalize());
    return 0;
}
