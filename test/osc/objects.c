// Windows as objects: attributes, hints, names, groups, shared memory and many attachments.
//
// run: ranks=3 on=shm,ib split=no
// run: ranks=4 on=mixed device=meagre
// run: ranks=4 on=tcp only=full
#include "windows.h"

static int rank, ranks;

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    CHECK_OK(MPI_Win_get_attr(win, key, &value, &found));
    CHECK(found);
    return value;
}

static void check_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int length = sizeof value, found;
    CHECK_OK(MPI_Win_get_info(win, &info));
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_TEXT(found ? value : "unset", expected);
    MPI_Info_free(&info);
}

static void set_hint(MPI_Win win, const char *key, const char *value, const char *expected)
{
    MPI_Info info = info_of(key, value);
    CHECK_OK(MPI_Win_set_info(win, info));
    MPI_Info_free(&info);
    check_hint(win, key, expected);
}

static int count_deletion(MPI_Win win, int key, void *value, void *extra)
{
    (void)win, (void)key, (void)extra;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void check_facts(enum flavor flavor)
{
    static const int constants[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                    MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};
    test_case("%s", flavor_names[flavor]);
    MPI_Info info = info_of("no_locks", "true");
    struct window window = window_make(flavor, (MPI_Aint)100 * rank, rank + 1, info);
    MPI_Info_free(&info);
    MPI_Win win = window.win;
    bool dynamic = flavor == DYNAMIC;
    CHECK(attribute(win, MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : window.base));
    CHECK_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), dynamic ? 0 : 100 * rank);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_DISP_UNIT), dynamic ? 1 : rank + 1);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), constants[flavor]);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

    check_hint(win, "no_locks", "true");
    check_hint(win, "accumulate_ordering", "rar,raw,war,waw");
    set_hint(win, "accumulate_ordering", "waw,rar", "rar,waw");
    set_hint(win, "accumulate_ordering", "war,nonsense", "rar,waw");
    set_hint(win, "accumulate_ops", "same_op", "same_op");
    set_hint(win, "unknown", "1", "unset");
    check_hint(win, "no_locks", "true");

    char name[MPI_MAX_OBJECT_NAME];
    int length, key, deletions = 0, comparison;
    CHECK_OK(MPI_Win_get_name(MPI_WIN_NULL, name, &length));
    CHECK_TEXT(name, "MPI_WIN_NULL");
    CHECK_OK(MPI_Win_get_name(win, name, &length));
    CHECK_EQ(length, 0);
    CHECK_OK(MPI_Win_set_name(win, " halo  "));
    CHECK_OK(MPI_Win_get_name(win, name, &length));
    CHECK(length == 5 && strcmp(name, " halo") == 0);

    MPI_Group group, world;
    CHECK_OK(MPI_Win_get_group(win, &group));
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    CHECK_OK(MPI_Win_set_attr(win, key, &deletions));
    CHECK(attribute(win, key) == &deletions);
    window_free(&window);
    CHECK_EQ(deletions, 1);
    MPI_Group_compare(group, world, &comparison);
    CHECK_EQ(comparison, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Win_free_keyval(&key);
}

// Rank r of a host has 3r bytes.
static void check_shared(bool apart)
{
    test_case("shared, %s", apart ? "apart" : "contiguous");
    MPI_Comm host;
    MPI_Win win;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &host);
    MPI_Info info = info_of("alloc_shared_noncontig", apart ? "true" : "false");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", apart ? "65536" : "1");
    char *own, *theirs, *first, *end = NULL;
    int me = rank_in(host), unit;
    MPI_Aint size;
    CHECK_OK(MPI_Win_allocate_shared((MPI_Aint)3 * me, me + 1, info, host, &own, &win));
    CHECK(!apart || (uintptr_t)own % 65536 == 0);
    check_hint(win, "alloc_shared_noncontig", apart ? "true" : "false");
    memset(own, me, (size_t)3 * me);
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &first));
    CHECK_OK(MPI_Win_shared_query(win, 0, &size, &unit, &theirs));
    CHECK(size == 0 && (apart ? !theirs : size_of(host) == 1 || theirs == first));
    for (int owner = 1; owner < size_of(host); owner++, end = theirs + size) {
        CHECK_OK(MPI_Win_shared_query(win, owner, &size, &unit, &theirs));
        CHECK(size == (MPI_Aint)3 * owner && unit == owner + 1 && theirs[size - 1] == owner);
        CHECK(owner == 1 ? theirs == first : apart || theirs == end);
    }
    CHECK_OK(MPI_Win_free(&win));
    CHECK_OK(MPI_Alloc_mem(1, info, &own));
    CHECK(!apart || (uintptr_t)own % 65536 == 0);
    CHECK_OK(MPI_Free_mem(own));
    MPI_Info_free(&info);
    MPI_Comm_free(&host);
}

// A short origin changes the start of the target, and all of the target is still fetched.
static void check_odd_accesses(void)
{
    test_case("odd accesses");
    struct window window = window_make(ALLOCATE, 24, 8, MPI_INFO_NULL);
    int64_t *memory = (int64_t *)window.base, five = 5, fetched[4] = {0, 0, 0, -1};
    MPI_Request request;
    memory[2] = 9;
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_OK(MPI_Win_lock_all(0, window.win));
    CHECK_OK(MPI_Rget(fetched, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window.win, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Win_flush(MPI_PROC_NULL, window.win));
    CHECK_OK(MPI_Rget_accumulate(&five, 1, MPI_INT64_T, fetched, 4, MPI_INT64_T, (rank + 1) % ranks,
                                 0, 3, MPI_INT64_T, MPI_SUM, window.win, &request));
    CHECK_OK(MPI_Win_unlock_all(window.win));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(memory[0] == 5 && memory[1] == 0 && fetched[2] == 9 && fetched[3] == -1);
    window_free(&window);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE)); // It outlives its window.
}

// Rank 1 attaches every other word of an array, and rank 0 writes to some and adds to all of them.
static void check_attachments(int count)
{
    test_case("%d attachments", count);
    int64_t *words = test_alloc((size_t)2 * count * sizeof *words), one = 1;
    MPI_Aint base;
    MPI_Win win;
    CHECK_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int64_t at = 0; rank == 1 && at < count; at++)
        CHECK_OK(MPI_Win_attach(win, &words[2 * (at * 7 % count)], sizeof *words));
    MPI_Get_address(words, &base);
    MPI_Bcast(&base, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    CHECK_OK(MPI_Win_fence(0, win));
    int step = test_is_on("shm") || test_is_full() ? 1 : 97;
    for (int64_t at = 0; rank == 0 && at < count; at += step) {
        CHECK_OK(
            MPI_Accumulate(&one, 1, MPI_INT64_T, 1, base + 16 * at, 1, MPI_INT64_T, MPI_SUM, win));
        CHECK_CLASS(MPI_Put(&one, 1, MPI_BYTE, 1, base + 16 * at + 8, 1, MPI_BYTE, win),
                    MPI_ERR_RMA_RANGE);
    }
    CHECK_OK(MPI_Win_fence(0, win));
    for (int64_t at = 0; rank == 1 && at < count; at++) {
        CHECK(words[2 * at] == (at % step == 0) && words[2 * at + 1] == 0);
        if (at < count / 2)
            CHECK_OK(MPI_Win_detach(win, &words[2 * at]));
    }
    CHECK_OK(MPI_Win_fence(0, win));
    if (rank == 0)
        CHECK_CLASS(MPI_Put(&one, 1, MPI_BYTE, 1, base, 1, MPI_BYTE, win), MPI_ERR_RMA_RANGE);
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Win_free(&win));
    free(words);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    for (int flavor = 0, flavors = flavor_count(); flavor < flavors; flavor++)
        check_facts(flavor);
    check_shared(false);
    check_shared(true);
    check_odd_accesses();
    check_attachments(test_is_emulated() ? (int)quick_or_full(1000, 10000) : 10000);

    static MPI_Win left; // MPI_Finalize copes with it.
    CHECK_OK(MPI_Win_create(&rank, sizeof rank, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &left));
    return MPI_Finalize();
}
