// Each kind of access takes the way it should, as the counters show: over verbs, put, get,
// 64-bit atomics and locks cost the target no message. Assertions save what they promise.
//
// run: ranks=2 on=shm
// run: ranks=2 on=shm deny=cma args=no-cma
// run: ranks=2 on=ib device=real
// run: ranks=2 on=ib device=mlx5,meagre
// run: ranks=2 on=tcp args=no-cma
#include "windows.h"

#define BYTES 65536

enum { MAPPED, CMA, WRITE, READ, REQUEST, NIC, CPU, SIGNALS, COUNTERS };
static const char *const names[] = {
    "osc_mapped_bytes",  "osc_cma_bytes",   "osc_rdma_write_bytes", "osc_rdma_read_bytes",
    "osc_request_bytes", "osc_nic_atomics", "osc_cpu_atomics",      "osc_epoch_signals"};
static struct counter counters[COUNTERS];
static int64_t expected[COUNTERS];

static int rank;
static bool has_cma;
static int64_t ones[BYTES / 8], fetched[BYTES / 8];

static void check_counters(const char *after)
{
    for (int at = 0; at < COUNTERS; at++)
        CHECKF(counter_read(counters[at]) == expected[at], "after %s, %s is %lld, not %lld", after,
               names[at], (long long)counter_read(counters[at]), (long long)expected[at]);
}

static bool is_mapped(const struct window *window)
{
    return window->flavor == SHARED || (window->flavor == ALLOCATE && test_is_on("shm"));
}

static int way_for(const struct window *window, int by_rdma)
{
    if (is_mapped(window))
        return MAPPED;
    return test_is_on("ib") ? by_rdma : has_cma ? CMA : REQUEST;
}

static void expect_cpu_atomics(const struct window *window, int64_t count)
{
    expected[CPU] += count;
    expected[REQUEST] += is_mapped(window) ? 0 : 8 * count;
}

static void access_natively(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Aint at = window_at(window, 1, 0);
    int64_t old[2], seven = 7;
    MPI_Datatype columns;
    MPI_Type_vector(4, 4096, 8192, MPI_BYTE, &columns);
    MPI_Type_commit(&columns);
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win));
    CHECK_OK(MPI_Put(ones, BYTES, MPI_BYTE, 1, at, BYTES, MPI_BYTE, win));
    CHECK_OK(MPI_Win_flush(1, win));
    CHECK_OK(MPI_Get(fetched, 1, columns, 1, at, 1, columns, win));
    CHECK_OK(MPI_Win_flush(1, win));
    expected[way_for(window, WRITE)] += BYTES;
    expected[way_for(window, READ)] += (int64_t)4 * 4096;
    CHECK_OK(MPI_Fetch_and_op(ones, &old[0], MPI_INT64_T, 1, at, MPI_SUM, win));
    CHECK_OK(MPI_Compare_and_swap(&seven, &(int64_t){2}, &old[1], MPI_INT64_T, 1, at, win));
    CHECK_OK(MPI_Accumulate(ones, 1, MPI_INT64_T, 1, at, 1, MPI_INT64_T, MPI_SUM, win));
    CHECK_OK(MPI_Win_unlock(1, win));
    CHECK(old[0] == 1 && old[1] == 2 && fetched[0] == 1);
    if (uses_nic_atomics(win))
        expected[NIC] += 3;
    else
        expect_cpu_atomics(window, 3);
    check_counters("native accesses");
    MPI_Type_free(&columns);
}

static void access_otherwise(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Aint at = window_at(window, 1, 8192);
    MPI_Datatype strided;
    MPI_Type_vector(100, 1, 2, MPI_INT64_T, &strided);
    MPI_Type_commit(&strided);
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
    CHECK_OK(MPI_Put(ones, 100, MPI_INT64_T, 1, at + 8192, 1, strided, win));
    expected[is_mapped(window) ? MAPPED : REQUEST] += 800;
    CHECK_OK(MPI_Accumulate(ones, 10, MPI_DOUBLE, 1, at + 4096, 10, MPI_DOUBLE, MPI_MAX, win));
    CHECK_OK(MPI_Accumulate(ones, 1, MPI_INT64_T, 1, at + 2049, 1, MPI_INT64_T, MPI_SUM, win));
    expect_cpu_atomics(window, 11);
    CHECK_OK(MPI_Accumulate(ones, 100, MPI_INT64_T, 1, at, 100, MPI_INT64_T, MPI_SUM, win));
    CHECK_OK(MPI_Accumulate(ones, 1, MPI_INT64_T, 1, at, 1, MPI_INT64_T, MPI_SUM, win));
    expect_cpu_atomics(window, 101); // The adapter has lost the single one too.
    CHECK_OK(MPI_Win_unlock(1, win));
    check_counters("small blocks, doubles, an unaligned word and an array");
    MPI_Type_free(&strided);
}

static void check_ways(enum flavor flavor, const char *atomics)
{
    test_case("%s, atomics by %s", flavor_names[flavor], atomics);
    MPI_Info info = info_of("verbatim_atomics", atomics);
    struct window window = window_make(flavor, BYTES, 1, info);
    MPI_Info_free(&info);
    bool by_nic = uses_nic_atomics(window.win);
    if (!test_is_on("ib") || flavor == SHARED || test_device_is("meagre") || *atomics == 'c')
        CHECK(!by_nic);
    else if (!test_limits_connections() && (!test_device_is("real") || test_is_emulated()))
        CHECK(by_nic);
    struct counter served = counter_start("osc_requests_served");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        access_natively(&window);
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t requests = counter_finish(served);
    if (rank == 1) {
        CHECK_EQ(*(int64_t *)window.base, 8);
        if (by_nic || is_mapped(&window))
            CHECK_EQ(requests, flavor == DYNAMIC); // The one question about the region.
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        access_otherwise(&window);
    window_free(&window);
    check_counters("freeing");
}

static void check_assertions(void)
{
    test_case("assertions");
    struct window window = window_make(CREATE, 8, 1, MPI_INFO_NULL);
    MPI_Win win = window.win;
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, win));
    expected[SIGNALS]++;
    check_counters("fences");

    MPI_Group all, other;
    MPI_Win_get_group(win, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    for (int unchecked = 0; unchecked < 2; unchecked++) {
        int done = 0;
        CHECK_OK(MPI_Win_post(other, unchecked * MPI_MODE_NOCHECK, win));
        CHECK_OK(MPI_Win_test(win, &done));
        CHECK(!done);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_OK(MPI_Win_start(other, unchecked * MPI_MODE_NOCHECK, win));
        CHECK_OK(MPI_Win_complete(win));
        while (!done)
            CHECK_OK(MPI_Win_test(win, &done));
        expected[SIGNALS] += 2 - unchecked;
        check_counters("post and complete");
    }
    MPI_Group_free(&all);
    MPI_Group_free(&other);

    struct counter atomics = counter_start("ib_atomics");
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, MPI_MODE_NOCHECK, win));
    CHECK_OK(MPI_Win_unlock(1 - rank, win));
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_EQ(counter_read(atomics), 0);
    CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_EQ(counter_finish(atomics), uses_nic_atomics(win)); // Not one for each rank.
    CHECK_OK(MPI_Win_unlock_all(win));
    window_free(&window);
}

// What follows a put on its queue pair makes it visible, so no read does.
static void check_puts_need_no_flush(void)
{
    test_case("closing epochs");
    struct window window = window_make(ALLOCATE, BYTES, 1, MPI_INFO_NULL);
    MPI_Win win = window.win;
    MPI_Group all, other;
    MPI_Win_get_group(win, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    struct counter flushes = counter_start("ib_flushes");
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Put(ones, 8, MPI_BYTE, 1 - rank, 0, 8, MPI_BYTE, win));
    CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK_BYTES(window.base, ones, 8);
    CHECK_OK(MPI_Win_post(other, 0, win));
    CHECK_OK(MPI_Win_start(other, 0, win));
    CHECK_OK(MPI_Put(ones, BYTES / 2, MPI_BYTE, 1 - rank, 0, BYTES / 2, MPI_BYTE, win));
    CHECK_OK(MPI_Win_complete(win));
    CHECK_OK(MPI_Win_wait(win));
    CHECK_BYTES(window.base, ones, BYTES / 2);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win));
    CHECK_OK(MPI_Put(ones, BYTES, MPI_BYTE, 1 - rank, 0, BYTES, MPI_BYTE, win));
    CHECK_OK(MPI_Win_unlock(1 - rank, win));
    CHECK_EQ(counter_finish(flushes), test_is_on("ib") && !uses_nic_atomics(win));
    MPI_Group_free(&all);
    MPI_Group_free(&other);
    window_free(&window);
}

// A rank that has a lock to itself takes it with one atomic, and still waits once it has not.
static void check_lone_locks(void)
{
    test_case("lone locks");
    struct window window = window_make(ALLOCATE, 8, 1, MPI_INFO_NULL);
    MPI_Win win = window.win;
    int64_t fewest = INT64_MAX, word = 0;
    for (int round = 0; rank == 0 && round < 30; round++) {
        struct counter atomics = counter_start("ib_atomics");
        CHECK_OK(MPI_Win_lock(round % 3 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 1, 0, win));
        int64_t posted = counter_finish(atomics);
        fewest = posted < fewest ? posted : fewest;
        // With a put, the unlock waits for its release, which the next lock could else overtake.
        CHECK_OK(MPI_Put(&word, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, win));
        CHECK_OK(MPI_Win_unlock(1, win));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        usleep(20000);
        *(int64_t *)window.base = 7;
    } else {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win));
        CHECK_OK(MPI_Get(&word, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, win));
    }
    CHECK_OK(MPI_Win_unlock(1, win));
    if (rank == 0) {
        CHECK_EQ(word, 7);
        CHECK_EQ(fewest, uses_nic_atomics(win));
    }
    window_free(&window);
}

// An origin reads the target's version only after a detach, and hears of that once.
static void check_detaching(void)
{
    test_case("detaching");
    struct window window = window_make(DYNAMIC, 16, 1, MPI_INFO_NULL);
    MPI_Win win = window.win;
    MPI_Aint at = window_at(&window, 1 - rank, 0);
    struct counter reads = counter_start("ib_reads"), notices = counter_start("osc_detach_notices");
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    for (int round = 0; round < 3; round++)
        CHECK_OK(MPI_Put(ones, 16, MPI_BYTE, 1 - rank, at, 16, MPI_BYTE, win));
    CHECK_OK(MPI_Win_flush_all(win));
    CHECK_EQ(counter_finish(reads), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < 2; round++) {
        CHECK_OK(MPI_Win_detach(win, window.base));
        CHECK_OK(MPI_Win_attach(win, window.base, 8));
    }
    CHECK_EQ(counter_finish(notices), !test_is_on("shm"));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Put(ones, 16, MPI_BYTE, 1 - rank, at, 16, MPI_BYTE, win), MPI_ERR_RMA_RANGE);
    CHECK_OK(MPI_Put(ones, 8, MPI_BYTE, 1 - rank, at, 8, MPI_BYTE, win));
    CHECK_OK(MPI_Win_unlock_all(win));
    window_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    has_cma = argc == 1;
    for (size_t at = 0; at < LENGTH(ones); at++)
        ones[at] = 1;
    for (int at = 0; at < COUNTERS; at++)
        counters[at] = counter_start(names[at]);
    for (int flavor = 0, flavors = flavor_count(); flavor < flavors; flavor++)
        check_ways(flavor, "nic");
    check_ways(CREATE, "cpu");
    check_assertions();
    check_puts_need_no_flush();
    check_lone_locks();
    check_detaching();
    return MPI_Finalize();
}
