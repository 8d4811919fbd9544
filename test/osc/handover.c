// A target's 64-bit integers pass from its adapter to processors while all ranks are at them. No
// update is lost, and each origin's keep their order. Until then the target's processor has no
// part, and a lease's holder may be outside MPI, stopped for a while, or dead.
//
// run: ranks=4 on=mixed device=mlx5,real
// run: ranks=3 on=ib device=mlx5 STRICT_DELAYS=always args=few
// run: ranks=3 on=mixed device=mlx5 args=threads
// run: ranks=3 on=ib device=mlx5 mpirun="--with-ft" args=kill
// run: ranks=4 on=mixed device=mlx5 mpirun="--with-ft" args=few VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=6 on=mixed device=mlx5 args=few VERBATIM_IB_MAX_CONNECTIONS=2 VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=ib,rails only=full limit=300 split=no
#include "support/random.h"
#include "support/settings.h"
#include "windows.h"
#include <pthread.h>
#include <signal.h>

#define MOST_ORIGINS 16
#define STEPS 12
#define ARRAY 1500 // More than one packet.
#define WORD MPI_INT64_T

// A target's words. All origins count in the first, and each has one of the next to itself.
enum { COUNTER, OWN, FLAG = OWN + MOST_ORIGINS, WORDS = ARRAY };

static int rank, ranks, threads = 1, target, windows_made;
static struct window window;
static const int64_t one = 1, one_then_zeros[ARRAY] = {1};

static MPI_Aint at(int owner, int word)
{
    return window_at(&window, owner, word * (MPI_Aint)sizeof one);
}

// The unified model allows polling a word that a thread writes in an adapter's place.
__attribute__((noinline, no_sanitize("thread"))) static int64_t own_word(int word)
{
    return ((const volatile int64_t *)window.base)[word];
}

static void open_window(enum flavor flavor)
{
    window = window_make(flavor, WORDS * sizeof one, 1, MPI_INFO_NULL);
    windows_made++;
    if (uses_nic_atomics(window.win))
        return;
    window_free(&window);
    MPI_Finalize(); // Under --with-ft, the others would take our exit for a failure.
    test_skip("the device has no atomics");
}

static int64_t fetch_add(int64_t addend)
{
    int64_t old;
    CHECK_OK(
        MPI_Fetch_and_op(&addend, &old, WORD, target, at(target, COUNTER), MPI_SUM, window.win));
    CHECK_OK(MPI_Win_flush(target, window.win));
    return old;
}

// Adds 1 to the counter, and leaves what it was in `old[0]`.
static void draw_ticket(struct rng *rng, bool may_need_processor, int64_t *old)
{
    MPI_Aint counter = at(target, COUNTER);
    MPI_Win win = window.win;
    MPI_Request request;
    int64_t way = rng_below(rng, may_need_processor ? 6 : 4);
    if (way <= 1) {
        CHECK_OK(MPI_Fetch_and_op(&one, old, WORD, target, counter, MPI_SUM, win));
    } else if (way == 2) {
        CHECK_OK(MPI_Rget_accumulate(&one, 1, WORD, old, 1, WORD, target, counter, 1, WORD, MPI_SUM,
                                     win, &request));
        CHECK_OK(MPI_Request_free(&request));
    } else if (way == 3) {
        *old = 0;
        for (int64_t expected = -1; *old != expected;) {
            int64_t desired = (expected = *old) + 1;
            CHECK_OK(MPI_Compare_and_swap(&desired, &expected, old, WORD, target, counter, win));
            CHECK_OK(MPI_Win_flush_local(target, win));
        }
    } else {
        int count = way == 4 ? 2 : ARRAY;
        CHECK_OK(MPI_Get_accumulate(one_then_zeros, count, WORD, old, count, WORD, target, counter,
                                    count, WORD, MPI_SUM, win));
    }
}

struct origin {
    int number;
    pthread_t thread;
    int64_t model; // Of its own word.
    struct step {
        int64_t operand, expected, found, ticket[ARRAY];
    } steps[STEPS];
};

// None of these commute, so any change of order shows.
static void change_own_word(struct rng *rng, bool may_need_processor, struct origin *origin,
                            struct step *step)
{
    static const MPI_Op ops[] = {MPI_SUM, MPI_NO_OP, MPI_OP_NULL, MPI_REPLACE, MPI_BXOR};
    MPI_Op op = ops[rng_below(rng, may_need_processor ? 5 : 3)];
    MPI_Aint word = at(target, OWN + origin->number);
    int64_t before = step->expected = origin->model,
            operand = step->operand = rng_below(rng, 1 << 30);
    origin->model = op == MPI_SUM     ? before + operand
                    : op == MPI_NO_OP ? before
                    : op == MPI_BXOR  ? before ^ operand
                                      : operand;
    if (op == MPI_OP_NULL)
        CHECK_OK(MPI_Compare_and_swap(&step->operand, &step->expected, &step->found, WORD, target,
                                      word, window.win));
    else
        CHECK_OK(
            MPI_Fetch_and_op(&step->operand, &step->found, WORD, target, word, op, window.win));
}

static void *run_origin(void *argument)
{
    struct origin *origin = argument;
    struct rng rng = rng_stream(windows_made * MOST_ORIGINS + origin->number);
    int64_t singles = rng_below(&rng, 2 * STEPS); // Some never need a processor themselves.
    for (int index = 0; index < STEPS; index++) {
        draw_ticket(&rng, index >= singles, origin->steps[index].ticket);
        change_own_word(&rng, index >= singles, origin, &origin->steps[index]);
        if (index == STEPS / 2 && origin->number == windows_made % ranks)
            CHECK_OK(MPI_Accumulate(&one, 1, WORD, target, at(target, COUNTER), 1, WORD, MPI_PROD,
                                    window.win));
    }
    CHECK_OK(MPI_Win_flush(target, window.win));
    return NULL;
}

static void check_race(enum flavor flavor)
{
    test_case("a race in window %d (%s)", windows_made, flavor_names[flavor]);
    struct counter handovers = counter_start("osc_handovers");
    struct origin *origins = test_alloc(threads * sizeof *origins);
    int drawn[MOST_ORIGINS * STEPS] = {0}, total = ranks * threads * STEPS;
    int64_t models[MOST_ORIGINS] = {0};
    open_window(flavor);
    target = windows_made / SHARED % ranks;
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win));
    for (int thread = threads - 1; thread >= 0; thread--) {
        origins[thread].number = rank * threads + thread;
        if (thread)
            CHECK_EQ(pthread_create(&origins[thread].thread, NULL, run_origin, &origins[thread]),
                     0);
        else
            run_origin(origins);
    }
    for (const struct origin *origin = origins; origin < origins + threads; origin++) {
        if (origin != origins)
            pthread_join(origin->thread, NULL);
        models[origin->number] = origin->model;
        int64_t last = -1;
        for (const struct step *step = origin->steps; step < origin->steps + STEPS; step++) {
            CHECK_EQ(step->found, step->expected);
            CHECK(step->ticket[0] > last && step->ticket[0] < total);
            drawn[last = step->ticket[0]]++;
        }
    }
    CHECK_OK(MPI_Win_unlock_all(window.win));
    MPI_Allreduce(MPI_IN_PLACE, drawn, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, models, MOST_ORIGINS, WORD, MPI_SUM, MPI_COMM_WORLD);
    for (int ticket = 0; ticket < total; ticket++)
        CHECK_EQ(drawn[ticket], 1);
    if (rank == target) {
        CHECK_EQ(own_word(COUNTER), total);
        CHECK_BYTES(window.base + OWN * sizeof one, models, sizeof models);
    }
    window_free(&window);
    CHECK_EQ(counter_finish(handovers), rank == target);
    free(origins);
}

// Rank 1 gets a lease on the last rank. On a real device, that may be stopped all the while.
static void take_lease(void)
{
    open_window(ALLOCATE);
    target = ranks - 1;
    struct counter leases = counter_start("osc_leases"),
                   served = counter_start("osc_requests_served");
    int pid = pid_of(target);
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win));
    if (rank == 1) {
        int64_t word;
        CHECK_OK(MPI_Get(&word, 1, WORD, target, 0, 1, WORD, window.win)); // This connects.
        CHECK_OK(MPI_Win_flush(target, window.win));
        if (test_device_is("real") && !test_limits_connections())
            stop(pid);
        CHECK_EQ(fetch_add(1), 0);
        CHECK_EQ(fetch_add(1), 1);
        kill(pid, SIGCONT);
    }
    CHECK_OK(MPI_Win_unlock_all(window.win));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(counter_finish(leases), rank == 1);
    int64_t requests = counter_finish(served);
    if (ranks <= setting_read("OSC_SMALL_WINDOW_RANKS")) // Else it is asked for its keys.
        CHECK_EQ(requests, 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void add_array(void)
{
    CHECK_OK(
        MPI_Accumulate(one_then_zeros, ARRAY, WORD, target, 0, ARRAY, WORD, MPI_SUM, window.win));
}

// The holder leaves an atomic unfinished, and sleeps until it sees that the array is done.
static void check_sleeping_holder(void)
{
    test_case("a sleeping holder");
    struct counter recalls = counter_start("osc_lease_recalls"),
                   by_nic = counter_start("osc_nic_atomics");
    take_lease();
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win));
    if (rank == 1)
        CHECK_OK(MPI_Accumulate(&one, 1, WORD, target, 0, 1, WORD, MPI_SUM, window.win));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(20000); // So that the others' progress threads sleep.
        add_array();
        CHECK_OK(MPI_Win_flush(target, window.win));
        for (int other = 1; other < ranks; other++)
            CHECK_OK(MPI_Put(&one, 1, WORD, other, at(other, FLAG), 1, WORD, window.win));
        CHECK_OK(MPI_Win_flush_all(window.win));
    }
    while (rank != 0 && !own_word(FLAG))
        usleep(1000);
    if (rank == 1)
        CHECK_EQ(fetch_add(1), 4);
    CHECK_OK(MPI_Win_unlock_all(window.win));
    window_free(&window);
    CHECK_EQ(counter_finish(recalls), rank == target);
    CHECK_EQ(counter_finish(by_nic), rank == 1 ? 3 : 0);
}

// The target has the message of MPI_Win_complete long before it may serve the epoch's requests.
static void check_stopped_holder(int signal)
{
    test_case("a holder that is stopped, and then gets signal %d", signal);
    take_lease();
    int pid = pid_of(1);
    MPI_Group all, other;
    MPI_Win_get_group(window.win, &all);
    MPI_Group_incl(all, 1, &(int){rank ? 0 : target}, &other);
    if (rank == 0) {
        CHECK_OK(signal == SIGKILL ? MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window.win)
                                   : MPI_Win_start(other, 0, window.win));
        stop(pid);
        add_array();
        if (signal != SIGKILL)
            CHECK_OK(MPI_Win_complete(window.win));
        usleep(50000);
        kill(pid, signal);
        if (signal == SIGKILL) {
            CHECK_EQ(fetch_add(0), 3);
            CHECK_OK(MPI_Win_unlock(target, window.win));
        }
    } else if (rank == target && signal != SIGKILL) {
        CHECK_OK(MPI_Win_post(other, 0, window.win));
        CHECK_OK(MPI_Win_wait(window.win));
        CHECK_EQ(own_word(COUNTER), 3);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&other);
    window_free_expecting(&window, signal == SIGKILL ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int level = strcmp(mode, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    threads = level == MPI_THREAD_MULTIPLE ? 3 : 1;
    MPI_Init_thread(&argc, &argv, level, &level);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    if (strcmp(mode, "kill") == 0) {
        check_stopped_holder(SIGKILL);
        return MPI_Finalize();
    }
    int64_t races = quick_or_full(1, 10) * (*mode || test_is_emulated() ? 3 : 12);
    for (int race = 0; race < races; race++)
        check_race(race % SHARED);
    check_sleeping_holder();
    if (test_is_on("ib")) // Else rank 0 may be a neighbour, which waits for the handover itself.
        check_stopped_holder(SIGCONT);
    return MPI_Finalize();
}
