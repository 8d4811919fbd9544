// A request to a rank that has just left MPI is served on a wake-up, not at the end of a nap. Yet a
// rank that serves requests itself is not woken for each.
//
// run: ranks=2 on=shm,ib sanitize=no
// run: ranks=2 on=tcp sanitize=no only=full
#include "pair.h"

#define TRIES 200
#define IN_A_ROW 4
#define BUSY_SECONDS 0.03

enum busy { WITH_MESSAGES, IN_ONE_WAIT, ASLEEP, IN_SHORT_WAITS };

static MPI_Win win;
static double *sum, sent;

static void accumulate(void)
{
    CHECK_OK(MPI_Accumulate(&(double){1}, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, MPI_SUM, win));
    CHECK_OK(MPI_Win_flush(1, win));
    sent++;
}

// Keeps rank 1 in MPI, and tells it at last how many requests it has had.
static void keep_busy(enum busy busy)
{
    double end = MPI_Wtime() + BUSY_SECONDS, state[2] = {0};
    for (bool is_over = false; !is_over;) {
        if (rank == 0) {
            if (busy == ASLEEP)
                usleep((useconds_t)(BUSY_SECONDS * 1e6));
            else if (busy != WITH_MESSAGES)
                accumulate();
            state[0] = MPI_Wtime() > end;
            state[1] = sent;
            if (busy == IN_ONE_WAIT && !state[0])
                continue;
        }
        CHECK_OK(MPI_Bcast(state, 2, MPI_DOUBLE, 0, WORLD));
        if (!state[0])
            meet();
        is_over = state[0];
        sent = state[1];
    }
}

// On the target, whether the request had to wait for a nap.
static bool is_served_late(enum busy busy)
{
    struct counter late = counter_start("p2p_helper_late_turns");
    keep_busy(busy);
    if (rank == 0) {
        usleep(300);
        accumulate();
        return counter_finish(late);
    }
    int64_t before = counter_read(late);
    for (sent++; *(volatile double *)sum < sent;)
        usleep(1000);
    return counter_finish(late) != before;
}

// Chance can spoil or save any one try.
static void check_served_at_once(enum busy busy)
{
    test_case("after being busy in way %d", busy);
    for (int try = 0, in_a_row = 0; in_a_row < IN_A_ROW; try++) {
        CHECK_LT(try, TRIES);
        struct counter sleeps = counter_start("p2p_sleeps");
        bool is_late = is_served_late(busy);
        // On a busy machine short waits sleep too, which sets the progress thread napping.
        bool is_excused = counter_finish(sleeps) > 0 && busy == WITH_MESSAGES;
        in_a_row = is_late && !is_excused ? 0 : in_a_row + 1;
        CHECK_OK(MPI_Bcast(&in_a_row, 1, MPI_INT, 1, WORLD));
    }
}

// The transports are armed again by a sleep, by a turn, and otherwise once in 4 ms.
static void check_seldom_woken(enum busy busy)
{
    test_case("while busy in way %d", busy);
    struct counter wakes = counter_start("shm_wakes"), turns = counter_start("p2p_helper_turns"),
                   sleeps = counter_start("p2p_sleeps");
    double start = MPI_Wtime();
    meet();
    keep_busy(busy);
    int64_t woken = counter_finish(wakes);
    int64_t armed = 2 * (counter_finish(turns) + counter_finish(sleeps)) + 4 +
                    (int64_t)((MPI_Wtime() - start) / 0.004);
    CHECK_OK(MPI_Bcast(&armed, 1, MPI_INT64_T, 1, WORLD));
    if (rank == 0)
        CHECK_LE(woken, armed);
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    sum = test_alloc(sizeof *sum);
    CHECK_OK(MPI_Win_create(sum, sizeof *sum, 1, MPI_INFO_NULL, WORLD, &win));
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    keep_busy(IN_SHORT_WAITS);
    check_served_at_once(WITH_MESSAGES);
    check_served_at_once(IN_ONE_WAIT);
    check_served_at_once(ASLEEP);
    is_served_late(IN_SHORT_WAITS); // No wait ends that could tell, so it need only be served.
    check_seldom_woken(IN_ONE_WAIT);
    check_seldom_woken(IN_SHORT_WAITS);
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_OK(MPI_Win_free(&win));
    return MPI_Finalize();
}
