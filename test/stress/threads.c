// Eight threads of each rank use every family of calls at once, and every byte is checked. An
// argument gives the number of cycles, in each of which each thread takes each kind of step.
//
// build: threads/messages.c threads/requests.c threads/collectives.c threads/objects.c threads/windows.c threads/files.c
// run: ranks=3 on=shm limit=180
// run: ranks=3 on=ib device=mlx5,meagre limit=180 only=quick
// run: ranks=3 on=mixed device=mlx5 limit=180 only=quick
// run: ranks=3 on=mixed device=mlx5 limit=180 only=full STRICT_DEVICES=1,0@1 SYSFS_PATH=/nowhere VERBATIM_P2P_IB_EAGER_LIMIT=16K
// run: ranks=3 on=ib,mixed device=strict limit=180 only=full
// run: ranks=2 on=ib device=real limit=180
// run: ranks=3 on=mixed device=real limit=300 only=full
// run: ranks=3 on=rails device=mlx5 limit=180 only=full
// run: ranks=3 on=shm,ib device=mlx5 limit=180 only=full VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=3 on=shm limit=180 only=full deny=cma
// run: ranks=3 on=shm,mixed,tcp device=mlx5 limit=180 only=full VERBATIM_STATS=1
// run: ranks=3 on=tcp limit=180
// run: ranks=3 on=tcp limit=180 only=full VERBATIM_TRANSPORT=tcp VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=4 on=tcp limit=300 only=full VERBATIM_TRANSPORT=tcp VERBATIM_TCP_MAX_CONNECTIONS=2 args=4
#include "threads/threads.h"
#include "support/settings.h"

_Thread_local struct worker me;
int rank, size, largest;

static int cycles, eager_limits[2];
static pthread_barrier_t crews[THREADS / CREW];

struct step {
    const char *name;
    void (*take)(void);
};

// clang-format off
#define STEP(function) {#function, function}
// clang-format on

static const struct step team_steps[] = {
    STEP(send_blocking),           STEP(receive_blocking),     STEP(send_and_receive),
    STEP(send_persistent),         STEP(send_burst),           STEP(probe_first),
    STEP(take_from_anyone),        STEP(take_any_threads),     STEP(cancel_receives),
    STEP(free_active_send),        STEP(send_shared_type),     STEP(send_private_type),
    STEP(complete_mixture),        STEP(send_partitions),      STEP(move_collectively),
    STEP(reduce_collectively),     STEP(overlap_collectives),  STEP(free_busy_communicator),
    STEP(cross_intercommunicator), STEP(cache_attributes),     STEP(make_local_objects),
    STEP(return_errors),           STEP(read_tool_variables),  STEP(use_own_window),
    STEP(use_passing_window),      STEP(access_shared_window), STEP(update_shared_window),
    STEP(lock_shared_window),      STEP(use_passing_file),     STEP(use_shared_file)};

static const struct step crew_steps[] = {STEP(share_partitions), STEP(hand_requests_on),
                                         STEP(send_to_next_thread), STEP(share_epoch)};

// Protocols change at the eager limits, and at powers of two less a header.
int draw_length(struct rng *rng, int most)
{
    int64_t length;
    switch (rng_below(rng, 8)) {
    case 0:
        length = eager_limits[rng_below(rng, 2)] + rng_between(rng, -1, 1);
        break;
    case 1:
    case 2:
        length = (8 << rng_below(rng, 17)) + rng_between(rng, -1, 1);
        break;
    case 3:
        length = (128 << rng_below(rng, 10)) - rng_below(rng, 128);
        break;
    default:
        length = rng_size(rng, most);
    }
    return (int)(length <= most ? length : rng_size(rng, most));
}

void meet_crew(void)
{
    pthread_barrier_wait(&crews[me.crew]);
}

static void take(const struct step *step, int cycle)
{
    test_case("thread %d, cycle %d, %s", me.thread, cycle, step->name);
    step->take();
}

static void take_cycle(int cycle)
{
    size_t order[LENGTH(team_steps)] = {0};
    for (size_t at = 1; at < LENGTH(order); at++) {
        size_t other = rng_below(&me.team_rng, (int64_t)at + 1);
        order[at] = order[other];
        order[other] = at;
    }
    for (size_t at = 0; at < LENGTH(order); at++)
        take(&team_steps[order[at]], cycle);
    for (size_t at = 0; at < LENGTH(crew_steps); at++)
        take(&crew_steps[at], cycle);
}

static void *work(void *argument)
{
    int thread = *(int *)argument;
    me = (struct worker){.thread = thread,
                         .crew = thread / CREW,
                         .member = thread % CREW,
                         .team_rng = rng_stream(thread),
                         .crew_rng = rng_stream(THREADS + thread / CREW),
                         .own_rng = rng_stream((2 + rank) * THREADS + thread)};
    messages_join();
    windows_join();
    for (int cycle = 0; cycle < cycles; cycle++)
        take_cycle(cycle);
    test_case("thread %d, leaving", thread);
    windows_leave();
    messages_leave();
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (size_t at = 0; at < LENGTH(crews); at++)
        CHECK_EQ(pthread_barrier_init(&crews[at], NULL, CREW), 0);
    for (int at = 0; at < THREADS; at++) {
        numbers[at] = at;
        CHECK_EQ(pthread_create(&threads[at], NULL, work, &numbers[at]), 0);
    }
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_join(threads[at], NULL), 0);
}

static int default_cycles(void)
{
    if (test_is_emulated())
        return (int)quick_or_full(1, 4);
#ifdef __SANITIZE_THREAD__
    return (int)quick_or_full(4, 20);
#else
    return (int)(test_is_on("shm") ? quick_or_full(20, 200) : quick_or_full(8, 40));
#endif
}

int main(int argc, char **argv)
{
    int provided;
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided), MPI_SUCCESS);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK(size >= 2 && size <= MOST_RANKS);
    cycles = argc > 1 ? atoi(argv[1]) : default_cycles();
    largest = test_is_emulated() ? 70000 : 600000;
    eager_limits[0] = (int)setting_read("p2p_shm_eager_limit");
    eager_limits[1] =
        (int)setting_read(test_is_on("tcp") ? "p2p_tcp_eager_limit" : "p2p_ib_eager_limit");

    messages_open();
    requests_open();
    objects_open();
    windows_open();
    files_open();
    run_threads();
    files_close();
    windows_close();
    objects_close();
    requests_close();
    messages_close();
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    return MPI_Finalize();
}
