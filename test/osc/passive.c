// Every kind of access finishes while its target sleeps or computes outside MPI, which it does
// until it sees in its own memory that all is done. That holds with no CMA and no pinning too.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=shm deny=cma
// run: ranks=2 on=ib device=meagre memlock=8M args=unpinned
// run: ranks=2 on=ib device=real memlock=8M args=unpinned
// run: ranks=2 on=tcp
#include "support/random.h"
#include "windows.h"

#define LARGE (1 << 20)
#define COUNT 5000

struct memory {
    int64_t done, word, words[100];
    double doubles[COUNT];
    char large[LARGE];
};

#define AT(member) window_at(window, 1, offsetof(struct memory, member))

static void access_everything(const struct window *window)
{
    static struct memory own;
    MPI_Win win = window->win;
    int64_t old[2], five = 5;
    pattern_fill(own.large, LARGE, window->flavor);
    for (int at = 0; at < COUNT; at++)
        own.doubles[at] = at;
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
    CHECK_OK(MPI_Put(own.large, LARGE, MPI_BYTE, 1, AT(large), LARGE, MPI_BYTE, win));
    CHECK_OK(MPI_Accumulate(own.doubles, COUNT, MPI_DOUBLE, 1, AT(doubles), COUNT, MPI_DOUBLE,
                            MPI_SUM, win));
    CHECK_OK(
        MPI_Accumulate(own.large, 100, MPI_INT64_T, 1, AT(words), 100, MPI_INT64_T, MPI_BXOR, win));
    CHECK_OK(MPI_Win_unlock(1, win));

    memset(own.large, 0, LARGE);
    CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_OK(MPI_Get(own.large, LARGE, MPI_BYTE, 1, AT(large), LARGE, MPI_BYTE, win));
    CHECK_OK(MPI_Fetch_and_op(&five, &old[0], MPI_INT64_T, 1, AT(word), MPI_MAX, win));
    CHECK_OK(MPI_Compare_and_swap(&(int64_t){6}, &five, &old[1], MPI_INT64_T, 1, AT(word), win));
    CHECK_OK(MPI_Win_flush(1, win));
    CHECK(old[0] == 0 && old[1] == 5);
    CHECK_PATTERN(own.large, LARGE, window->flavor);
    CHECK_OK(MPI_Put(&five, 1, MPI_INT64_T, 1, AT(done), 1, MPI_INT64_T, win));
    CHECK_OK(MPI_Win_unlock_all(win));
}

// The unified model allows polling a word that the progress thread writes in an adapter's place.
__attribute__((noinline, no_sanitize("thread"))) static bool is_done(const struct memory *memory)
{
    return *(const volatile int64_t *)&memory->done;
}

static void stay_outside(const struct window *window, bool sleeps)
{
    const struct memory *memory = (const void *)window->base;
    while (!is_done(memory))
        if (sleeps)
            usleep(2000);
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win));
    CHECK_PATTERN(memory->large, LARGE, window->flavor);
    CHECK_PATTERN(memory->words, sizeof memory->words, window->flavor);
    CHECK(memory->word == 6 && memory->doubles[COUNT - 1] == COUNT - 1);
    CHECK_OK(MPI_Win_unlock(1, window->win));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), flavors = flavor_count();
    bool unpinned = argc > 1;
    MPI_Aint size = rank == 0 ? 0 : unpinned ? 9 << 20 : sizeof(struct memory);
    for (int round = 0; round < (test_is_emulated() ? 1 : 2) * flavors; round++) {
        enum flavor flavor = round % flavors;
        test_case("%s, round %d", flavor_names[flavor], round);
        struct counter refused = counter_start("osc_unpinned_regions");
        struct window window = window_make(flavor, size, 1, MPI_INFO_NULL);
        CHECK_EQ(counter_finish(refused), unpinned && rank == 1 && flavor != SHARED);
        if (rank == 0) {
            usleep(20000); // So that the target has left MPI, and its progress thread sleeps.
            access_everything(&window);
        } else {
            stay_outside(&window, (round + round / flavors) % 2);
        }
        window_free(&window);
    }
    return MPI_Finalize();
}
