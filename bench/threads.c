// The total rate of 1 and of 2 threads of a rank: messages, puts, atomics and partitions. A row's
// name ends in its number of threads. Start 2 ranks on one host, without binding.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "crew.h"

#define WINDOW 64
#define BURST 512
#define PATIENCE 32 // Tests in a row that find nothing, after which a turn ends.

static struct lane {
    CREW_APART MPI_Comm comm;
    MPI_Win win;
    MPI_Aint place;
    int tag, completed;
    uint64_t serial;
    uint64_t outgoing[BURST], incoming[BURST];
    MPI_Request requests[BURST];
} lanes[CREW_MOST];

enum sharing { OWN, ONE, ASSERTED, SHARINGS };

static MPI_Comm comms[SHARINGS][CREW_MOST];

static void make_comms(void)
{
    MPI_Info info;
    for (int thread = 0; thread < CREW_MOST; thread++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[OWN][thread]);
        MPI_Info_create(&info);
        MPI_Info_set(info, "thread_id", (char[]){(char)('0' + thread), 0}); // For Intel MPI.
        MPI_Comm_set_info(comms[OWN][thread], info);
        MPI_Info_free(&info);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[ONE][0]);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "mpi_assert_no_any_source", "true");
    MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comms[ASSERTED][0]);
    MPI_Info_free(&info);
}

static void use_comms(enum sharing sharing)
{
    static bool are_made;
    if (!are_made)
        make_comms();
    are_made = true;
    for (int thread = 0; thread < CREW_MOST; thread++) {
        lanes[thread].comm = comms[sharing][sharing == OWN ? thread : 0];
        lanes[thread].tag = sharing == OWN ? 0 : thread;
        lanes[thread].serial = (uint64_t)thread << 48;
    }
}

static void post_sends(struct lane *lane, int count, int to, MPI_Request *requests)
{
    for (int at = 0; at < count; at++) {
        lane->outgoing[at] = lane->serial + at;
        MPI_Isend(&lane->outgoing[at], 8, MPI_BYTE, to, lane->tag, lane->comm, &requests[at]);
    }
}

static void post_receives(struct lane *lane, int count, int from)
{
    for (int at = 0; at < count; at++)
        MPI_Irecv(&lane->incoming[at], 8, MPI_BYTE, from, lane->tag, lane->comm,
                  &lane->requests[at]);
}

// By their sum, since they may overtake each other.
static void check_received(const struct lane *lane, int count)
{
    uint64_t difference = 0;
    for (int at = 0; at < count; at++)
        difference += lane->incoming[at] - (lane->serial + at);
    bench_check(difference == 0, "a thread's messages");
}

static void window_to_self(int thread)
{
    struct lane *lane = &lanes[thread];
    post_receives(lane, WINDOW, 0);
    post_sends(lane, WINDOW, 0, lane->requests + WINDOW);
    MPI_Waitall(2 * WINDOW, lane->requests, MPI_STATUSES_IGNORE);
    check_received(lane, WINDOW);
    lane->serial += WINDOW;
}

static void to_self(long rounds, long threads, enum sharing sharing)
{
    use_comms(sharing);
    crew_measure(window_to_self, rounds, threads, 1);
}

// Rank 1 posts its receives and says so; rank 0 then sends.
static void window_to_peer(int thread)
{
    struct lane *lane = &lanes[thread];
    if (bench_rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, lane->comm, MPI_STATUS_IGNORE);
        post_sends(lane, WINDOW, 1, lane->requests);
    } else {
        post_receives(lane, WINDOW, 0);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, lane->comm);
    }
    MPI_Waitall(WINDOW, lane->requests, MPI_STATUSES_IGNORE);
    if (bench_rank == 1)
        check_received(lane, WINDOW);
    lane->serial += WINDOW;
}

static void at_once(long rounds, long threads, enum sharing sharing)
{
    use_comms(sharing);
    crew_measure(window_to_peer, rounds, threads, 2);
}

static bool test_patiently(MPI_Request *request)
{
    int done = 0;
    for (int tests = 0; tests < PATIENCE && !done; tests++)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done;
}

static void begin_burst(int thread)
{
    struct lane *lane = &lanes[thread];
    int done;
    lane->serial += BURST;
    if (bench_rank == 0)
        post_sends(lane, BURST, 1, lane->requests);
    else
        post_receives(lane, BURST, 0);
    MPI_Testall(BURST, lane->requests, &done, MPI_STATUSES_IGNORE);
    lane->completed = done ? BURST : 0;
}

static bool advance_burst(int thread)
{
    struct lane *lane = &lanes[thread];
    for (; lane->completed < BURST; lane->completed++)
        if (!test_patiently(&lane->requests[lane->completed]))
            return false;
    if (bench_rank == 1)
        check_received(lane, BURST);
    return true;
}

static void in_turns(long rounds, long threads, enum sharing sharing)
{
    use_comms(sharing);
    crew_measure_turns(&(struct turn){begin_burst, advance_burst}, rounds, threads);
}

// Each thread has a page of a window: a counter, and on other lines the words that it puts.
#define PAGE 4096
#define WORDS_AT 128

static MPI_Win wins[CREW_MOST + 1];
static int win_count;

static void use_windows(enum sharing sharing)
{
    for (char *memory; win_count <= CREW_MOST; win_count++) {
        MPI_Win_allocate(CREW_MOST * PAGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                         &wins[win_count]);
        memset(memory, 0, CREW_MOST * PAGE);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock_all(0, wins[win_count]);
    }
    for (int thread = 0; thread < CREW_MOST; thread++) {
        lanes[thread].win = wins[sharing == OWN ? thread : CREW_MOST];
        lanes[thread].place = thread * PAGE;
    }
}

static uint64_t read_word(const struct lane *lane, MPI_Aint at)
{
    uint64_t word;
    MPI_Get(&word, 8, MPI_BYTE, 1, lane->place + at, 8, MPI_BYTE, lane->win);
    MPI_Win_flush(1, lane->win);
    return word;
}

static void put_window(int thread)
{
    struct lane *lane = &lanes[thread];
    for (int at = 0; at < WINDOW; at++) {
        lane->outgoing[at] = ++lane->serial;
        MPI_Put(&lane->outgoing[at], 8, MPI_BYTE, 1, lane->place + WORDS_AT + 8 * at, 8, MPI_BYTE,
                lane->win);
    }
    MPI_Win_flush(1, lane->win);
}

static void puts_to(long rounds, long threads, enum sharing sharing)
{
    use_windows(sharing);
    crew_measure(put_window, rounds, threads, 1);
    for (struct lane *lane = lanes; lane < lanes + threads && bench_rank == 0; lane++)
        bench_check(read_word(lane, WORDS_AT + 8 * (WINDOW - 1)) == lane->serial, "a put");
}

static void add_window(int thread)
{
    static const uint64_t one = 1;
    struct lane *lane = &lanes[thread];
    for (int at = 0; at < WINDOW; at++)
        MPI_Fetch_and_op(&one, &lane->incoming[at], MPI_UINT64_T, 1, lane->place, MPI_SUM,
                         lane->win);
    MPI_Win_flush(1, lane->win);
    check_received(lane, WINDOW);
    lane->serial += WINDOW;
}

static void adds_to(long rounds, long threads, enum sharing sharing)
{
    use_windows(sharing);
    for (struct lane *lane = lanes; lane < lanes + threads && bench_rank == 0; lane++)
        lane->serial = read_word(lane, 0);
    crew_measure(add_window, rounds, threads, 1);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define SMALL_PARTS 256
#define MEDIUM_PARTS 64

enum shape { SMALL, MEDIUM, SHAPES };

// A send and a receive, of which each thread has a block of partitions.
static struct parts {
    int count;
    long bytes;
    uint64_t *outgoing, *incoming;
    MPI_Request send, receive;
} all_parts[2][SHAPES], *parts;

// Both ranks take part in a first round, even to themselves: Open MPI sets up collectively.
static void use_parts(enum shape shape, bool to_peer)
{
    use_comms(ONE);
    parts = &all_parts[to_peer][shape];
    if (parts->count)
        return;
    parts->count = shape == SMALL ? SMALL_PARTS : MEDIUM_PARTS;
    parts->bytes = shape == SMALL ? 64 : 8192;
    parts->outgoing = bench_alloc(parts->count * parts->bytes);
    parts->incoming = bench_alloc(parts->count * parts->bytes);
    parts->send = parts->receive = MPI_REQUEST_NULL;
    int tag = CREW_MOST + (int)shape, partner = to_peer ? 1 - bench_rank : bench_rank;
    if (!to_peer || bench_rank == 1) {
        MPI_Precv_init(parts->incoming, parts->count, parts->bytes, MPI_BYTE, partner, tag,
                       comms[ONE][0], MPI_INFO_NULL, &parts->receive);
        MPI_Start(&parts->receive);
    }
    if (!to_peer || bench_rank == 0) {
        MPI_Psend_init(parts->outgoing, parts->count, parts->bytes, MPI_BYTE, partner, tag,
                       comms[ONE][0], MPI_INFO_NULL, &parts->send);
        MPI_Start(&parts->send);
        MPI_Pready_range(0, parts->count - 1, parts->send);
    }
    MPI_Wait(&parts->send, MPI_STATUS_IGNORE);
    MPI_Wait(&parts->receive, MPI_STATUS_IGNORE);
}

static int first_part(int thread)
{
    return thread * parts->count / crew.threads;
}

static void mark_ready(int thread)
{
    for (int part = first_part(thread), end = first_part(thread + 1); part < end; part++) {
        bench_write(parts->outgoing + part * parts->bytes / 8, parts->bytes,
                    lanes[thread].serial + part);
        MPI_Pready(part, parts->send);
    }
}

// Goes on from lane->completed, and returns whether all of this thread's have arrived.
static bool check_arrivals(int thread)
{
    struct lane *lane = &lanes[thread];
    for (int end = first_part(thread + 1); lane->completed < end; lane->completed++) {
        int part = lane->completed, arrived = 0;
        for (int tests = 0; tests < PATIENCE && !arrived; tests++)
            MPI_Parrived(parts->receive, part, &arrived);
        if (!arrived)
            return false;
        bench_check(bench_holds(parts->incoming + part * parts->bytes / 8, parts->bytes,
                                lane->serial + part),
                    "a partition");
    }
    return true;
}

static void begin_parts(int thread)
{
    lanes[thread].serial += parts->count;
    lanes[thread].completed = first_part(thread);
    if (bench_rank != 0)
        return;
    if (thread == 0)
        MPI_Start(&parts->send);
    crew_meet();
    mark_ready(thread);
}

static void parts_round_to_self(int thread)
{
    if (thread == 0)
        MPI_Start(&parts->receive);
    begin_parts(thread);
    while (!check_arrivals(thread))
        continue;
    crew_meet();
    if (thread == 0) {
        MPI_Wait(&parts->send, MPI_STATUS_IGNORE);
        MPI_Wait(&parts->receive, MPI_STATUS_IGNORE);
    }
}

static void parts_to_self(long rounds, long threads, enum shape shape)
{
    use_parts(shape, false);
    crew_measure(parts_round_to_self, rounds, threads, 1);
}

static long receives_left;

// Thread 0 completes the request. The receiver starts again at once, so it is ready for the sender.
static bool advance_parts(int thread)
{
    if (bench_rank == 1)
        check_arrivals(thread);
    crew_meet();
    if (thread != 0)
        return true;
    if (bench_rank == 0)
        return test_patiently(&parts->send);
    for (int other = 0; other < crew.threads; other++)
        if (lanes[other].completed < first_part(other + 1))
            return false;
    if (!test_patiently(&parts->receive))
        return false;
    if (--receives_left > 0)
        MPI_Start(&parts->receive);
    return true;
}

static void parts_in_turns(long rounds, long threads, enum shape shape)
{
    use_parts(shape, true);
    receives_left = rounds;
    if (bench_rank == 1)
        MPI_Start(&parts->receive);
    crew_measure_turns(&(struct turn){begin_parts, advance_parts}, rounds, threads);
}

static void free_parts(void)
{
    for (int to_peer = 0; to_peer < 2; to_peer++)
        for (parts = all_parts[to_peer]; parts < all_parts[to_peer] + SHAPES; parts++) {
            if (parts->count && parts->send != MPI_REQUEST_NULL)
                MPI_Request_free(&parts->send);
            if (parts->count && parts->receive != MPI_REQUEST_NULL)
                MPI_Request_free(&parts->receive);
        }
}

#define PARTITION_ROWS(X, threads)                                                                 \
    X("self-parts-64B", parts_to_self, SMALL, SMALL_PARTS, threads)                                \
    X("self-parts-8KiB", parts_to_self, MEDIUM, MEDIUM_PARTS, threads)                             \
    X("turns-parts-64B", parts_in_turns, SMALL, SMALL_PARTS, threads)                              \
    X("turns-parts-8KiB", parts_in_turns, MEDIUM, MEDIUM_PARTS, threads)
#else
#define PARTITION_ROWS(X, threads)

static void free_parts(void)
{
}
#endif

// It keeps a core's units busy, so that two hardware threads of one core gain little.
static void add_up(int thread)
{
    uint64_t sums[4] = {0};
    for (uint64_t at = 0; at < BURST; at++) {
        sums[0] += at, sums[1] ^= at, sums[2] -= at, sums[3] += (uint64_t)thread;
        __asm__ volatile("" : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]));
    }
}

// What the machine gives a second thread, with no library in between.
static void compute(long rounds, long threads, enum sharing unused)
{
    (void)unused;
    crew_measure(add_up, rounds, threads, 1);
}

// The name, the function, its variant, and the operations of all threads in a round.
#define ROWS(X, threads)                                                                           \
    X("no-mpi", compute, OWN, threads, threads)                                                    \
    X("self-own-comms", to_self, OWN, (threads)*WINDOW, threads)                                   \
    X("self-one-comm", to_self, ONE, (threads)*WINDOW, threads)                                    \
    X("self-asserted", to_self, ASSERTED, (threads)*WINDOW, threads)                               \
    X("pair-own-comms", at_once, OWN, (threads)*WINDOW, threads)                                   \
    X("turns-own-comms", in_turns, OWN, (threads)*BURST, threads)                                  \
    X("put-own-windows", puts_to, OWN, (threads)*WINDOW, threads)                                  \
    X("put-one-window", puts_to, ONE, (threads)*WINDOW, threads)                                   \
    X("add-own-windows", adds_to, OWN, (threads)*WINDOW, threads)                                  \
    X("add-one-window", adds_to, ONE, (threads)*WINDOW, threads)                                   \
    PARTITION_ROWS(X, threads)

#define DEFINE(name, function, variant, operations, unused)                                        \
    static void function##_##variant(long rounds, long threads)                                    \
    {                                                                                              \
        function(rounds, threads, variant);                                                        \
    }
ROWS(DEFINE, 0)

#define LIST(name, function, variant, operations, threads)                                         \
    {name "/" #threads, function##_##variant, threads, operations, 0},

static void finish(void)
{
    free_parts();
    for (int at = 0; at < win_count; at++) {
        MPI_Win_unlock_all(wins[at]);
        MPI_Win_free(&wins[at]);
    }
}

int main(int argc, char **argv)
{
    // One thread comes first, before a library has met contention.
    static const struct row rows[] = {ROWS(LIST, 1) ROWS(LIST, 2)};
    setenv("BENCH_THREADS", "1", 1);
    return bench_main(argc, argv, rows, sizeof rows / sizeof *rows, finish);
}
