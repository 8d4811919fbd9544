// Peers are promoted in the middle of seeded traffic of every kind, and nothing is lost, doubled or
// overtaken. Each rank favours a few peers, so the others' atomics meet theirs by another way.
//
// run: ranks=6 on=ib device=strict VERBATIM_IB_MAX_CONNECTIONS=4
// run: ranks=4 on=ib device=real VERBATIM_IB_MAX_CONNECTIONS=3
// run: ranks=9 on=mixed hosts=3 device=strict VERBATIM_IB_MAX_CONNECTIONS=5 STRICT_DATAGRAM_FAULTS=often only=full
// run: ranks=4 on=rails device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=1
// run: ranks=4 on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=3 STRICT_DELAYS=always only=full limit=300
// run: ranks=24 on=rails device=strict VERBATIM_IB_MAX_CONNECTIONS=20 only=full limit=300
#include "support/mpi_check.h"
#include "support/random.h"
#include "support/settings.h"

enum { RANKS_MAX = 24, STEPS_PER_ROUND = 40, MESSAGE_MAX = 150000, BLOCK = 40000 };

// What each rank exposes.
struct exposed {
    int64_t tickets;
    int32_t latest[RANKS_MAX]; // Each origin replaces its own, again and again.
    char blocks[RANKS_MAX][BLOCK];
};

enum action { SEND, PUT, TAKE_TICKET, REPLACE, ACTIONS };

struct step {
    enum action action;
    int target, size;
    uint64_t key;
};

static int rank, ranks;
static MPI_Win counters, data;
static struct step last_puts[RANKS_MAX];
static int64_t last_tickets[RANKS_MAX], ticket_sums[RANKS_MAX], ticket_counts[RANKS_MAX];
static int32_t replacements[RANKS_MAX];

// Any rank can work out another's steps.
static struct step step_of(int origin, int round, int index)
{
    struct rng rng = rng_stream(((uint64_t)round * STEPS_PER_ROUND + index) * RANKS_MAX + origin);
    int distance = 1 + (int)rng_size(&rng, ranks - 2);
    struct step step = {rng_below(&rng, ACTIONS), (origin + distance) % ranks,
                        .key = rng_next(&rng)};
    step.size = (int)rng_size(&rng, step.action == SEND ? MESSAGE_MAX : BLOCK);
    return step;
}

static void put(struct step step)
{
    static char block[BLOCK];
    MPI_Aint where = offsetof(struct exposed, blocks) + (MPI_Aint)rank * BLOCK;
    struct step last = last_puts[step.target];
    MPI_Get(block, last.size, MPI_BYTE, step.target, where, last.size, MPI_BYTE, data);
    MPI_Win_flush_local(step.target, data);
    CHECK_PATTERN(block, last.size, last.key);
    pattern_fill(block, step.size, step.key);
    MPI_Put(block, step.size, MPI_BYTE, step.target, where, step.size, MPI_BYTE, data);
    MPI_Win_flush(step.target, data);
    last_puts[step.target] = step;
}

// Several are under way at once, and must take effect in their order.
static void take_tickets(int target)
{
    static const int64_t one = 1;
    int64_t tickets[3];
    for (size_t at = 0; at < LENGTH(tickets); at++)
        MPI_Fetch_and_op(&one, &tickets[at], MPI_INT64_T, target, 0, MPI_SUM, counters);
    MPI_Win_flush(target, counters);
    for (size_t at = 0; at < LENGTH(tickets); at++) {
        CHECK_GT(tickets[at], last_tickets[target]);
        ticket_sums[target] += last_tickets[target] = tickets[at];
        ticket_counts[target]++;
    }
}

static void replace(int target, int32_t *value, int32_t *old)
{
    *value = ++replacements[target];
    MPI_Fetch_and_op(value, old, MPI_INT32_T, target,
                     offsetof(struct exposed, latest) + rank * sizeof *value, MPI_REPLACE, data);
}

static void run_round(int round)
{
    MPI_Request sends[STEPS_PER_ROUND];
    char *messages[STEPS_PER_ROUND] = {0};
    int32_t values[STEPS_PER_ROUND] = {0}, olds[STEPS_PER_ROUND] = {0};
    for (int index = 0; index < STEPS_PER_ROUND; index++) {
        struct step step = step_of(rank, round, index);
        sends[index] = MPI_REQUEST_NULL;
        if (step.action == SEND) {
            pattern_fill(messages[index] = test_alloc(step.size + 1), step.size, step.key);
            MPI_Isend(messages[index], step.size, MPI_BYTE, step.target, 0, MPI_COMM_WORLD,
                      &sends[index]);
        } else if (step.action == PUT) {
            put(step);
        } else if (step.action == TAKE_TICKET) {
            take_tickets(step.target);
        } else {
            replace(step.target, &values[index], &olds[index]);
        }
    }
    static char received[MESSAGE_MAX];
    for (int origin = 0; origin < ranks; origin++) {
        for (int index = 0; index < STEPS_PER_ROUND; index++) {
            struct step step = step_of(origin, round, index);
            if (step.action != SEND || step.target != rank)
                continue;
            MPI_Status status;
            int size;
            MPI_Recv(received, MESSAGE_MAX, MPI_BYTE, origin, 0, MPI_COMM_WORLD, &status);
            MPI_Get_count(&status, MPI_BYTE, &size);
            CHECK_EQ(size, step.size);
            CHECK_PATTERN(received, size, step.key);
        }
    }
    MPI_Waitall(STEPS_PER_ROUND, sends, MPI_STATUSES_IGNORE);
    MPI_Win_flush_all(data);
    for (int index = 0; index < STEPS_PER_ROUND; index++) {
        CHECK(!values[index] || olds[index] == values[index] - 1);
        free(messages[index]);
    }
}

static struct exposed *expose(MPI_Win *win)
{
    struct exposed *own;
    MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, win);
    *own = (struct exposed){.tickets = 1};
    MPI_Win_lock_all(0, *win);
    MPI_Win_sync(*win);
    return own;
}

static int64_t total(int64_t value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    struct counter promotions = counter_start("ib_promotions"),
                   served = counter_start("ib_served_requests"),
                   peak = counter_start("ib_queue_pairs_peak");
    const struct exposed *own = expose(&counters);
    expose(&data);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < (test_is_emulated() ? 3 : quick_or_full(10, 40)); round++)
        run_round(round);

    // Each ticket was drawn once.
    int64_t sum, count;
    MPI_Reduce_scatter_block(ticket_sums, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(ticket_counts, &count, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Win_sync(counters);
    CHECK_EQ(own->tickets, count + 1);
    CHECK_EQ(sum, count * (count + 1) / 2);

    CHECK_LE(counter_finish(peak), setting_read("IB_MAX_CONNECTIONS"));
    CHECK_GT(total(counter_finish(promotions)), 0);
    CHECK_GT(total(counter_finish(served)), 0);
    MPI_Win_unlock_all(data);
    MPI_Win_unlock_all(counters);
    MPI_Win_free(&data);
    MPI_Win_free(&counters);
    return MPI_Finalize();
}
