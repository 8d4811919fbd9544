// Ranks that trade slots and send leads get every byte, whether a receive comes early or late, is
// too short or has gaps, and whatever is cancelled. A lead is sent again only if it was dropped.
//
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=ring args=counted
// run: ranks=2 on=shm
// run: ranks=2 on=shm VERBATIM_SHM_SPOOL_SIZE=128K VERBATIM_SHM_RING_BUDGET=0
// run: ranks=2 on=shm VERBATIM_SHM_BYPASS_CACHE=always args=unlike
#include "p2p/pair.h"

#define LEAD (128 << 10)
#define WINDOW 6
#define COMMS 8

struct message {
    int size, capacity;
    bool is_late, has_gaps, is_cancelled;
    char *sent, *received;
};

static MPI_Datatype every_other;

static struct message draw(struct rng *rng)
{
    static const int edges[] = {496, 4 << 10, 16 << 10, 32 << 10, LEAD / 2, LEAD, 3 * LEAD};
    int size = edges[rng_below(rng, LENGTH(edges))] + (int)rng_between(rng, -9, 9);
    if (rng_one_in(rng, 3)) // Pieces are equal shares of a message.
        size = (int)rng_between(rng, 16 << 10, 3L * LEAD);
    struct message message = {.size = size, .capacity = size};
    if (rng_one_in(rng, 8))
        message.capacity = (int)rng_below(rng, size);
    message.is_late = rng_one_in(rng, 3);
    message.has_gaps = rng_one_in(rng, 6);
    message.is_cancelled = message.is_late && size > LEAD / 4 && rng_one_in(rng, 4);
    return message;
}

static void post(struct message *message, int tag, MPI_Comm comm, MPI_Request *request)
{
    message->received = test_alloc(2 * (size_t)message->size + 2);
    CHECK_OK(MPI_Irecv(message->received, message->capacity,
                       message->has_gaps ? every_other : MPI_BYTE, 1 - rank, tag, comm, request));
}

static void check_received(const struct message *message, uint64_t key)
{
    char *expected = test_alloc(2 * (size_t)message->size + 2), *data = filled(message->size, key);
    for (size_t at = 0; at < (size_t)message->capacity; at++)
        expected[at << message->has_gaps] = data[at];
    CHECK_BYTES(message->received, expected, 2 * (size_t)message->size + 2);
    free(expected);
    free(data);
}

// Both ranks send the same kinds of message at once.
static void exchange_window(struct rng *rng, MPI_Comm comm)
{
    struct message messages[WINDOW];
    MPI_Request sends[WINDOW], receives[WINDOW];
    int count = (int)rng_between(rng, 1, WINDOW);
    uint64_t key = rng_next(rng);
    for (int at = 0; at < count; at++)
        if (!(messages[at] = draw(rng)).is_late)
            post(&messages[at], at, comm, &receives[at]);
    for (int at = 0; at < count; at++) {
        struct message *message = &messages[at];
        message->sent = filled(message->size, key + 2L * at + rank);
        CHECK_OK(MPI_Isend(message->sent, message->size, MPI_BYTE, 1 - rank, at, comm, &sends[at]));
        if (message->is_cancelled)
            CHECK(cancels(&sends[at]));
    }
    if (rng_one_in(rng, 2)) // Else a late receive races its message.
        meet();
    for (int at = 0; at < count; at++)
        if (messages[at].is_late && !messages[at].is_cancelled)
            post(&messages[at], at, comm, &receives[at]);
    CHECK_OK(MPI_Waitall(count, sends, MPI_STATUSES_IGNORE));
    for (int at = 0; at < count; at++) {
        struct message *message = &messages[at];
        if (!message->is_cancelled) {
            CHECK_CLASS(MPI_Wait(&receives[at], MPI_STATUS_IGNORE),
                        message->capacity < message->size ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            check_received(message, key + 2L * at + 1 - rank);
            free(message->received);
        }
        free(message->sent);
    }
    meet();
}

static int64_t spooled_for(int size, bool is_late)
{
    struct counter counter = counter_start("shm_spooled_bytes");
    char *buffer = filled(size, rank == 0);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1 && !is_late)
        MPI_Irecv(buffer, size, MPI_BYTE, 0, 0, WORLD, &request);
    meet();
    if (rank == 0)
        MPI_Isend(buffer, size, MPI_BYTE, 1, 0, WORLD, &request);
    meet();
    if (rank == 1 && is_late)
        MPI_Irecv(buffer, size, MPI_BYTE, 0, 0, WORLD, &request);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_PATTERN(buffer, size, 1);
    free(buffer);
    meet();
    return counter_finish(counter);
}

static void check_counts(void)
{
    test_case("counts");
    int is_sender = rank == 0;
    CHECK_EQ(spooled_for(4 * LEAD, false), is_sender * 4 * LEAD);
    CHECK_EQ(spooled_for(4 * LEAD, true), is_sender * 5 * LEAD);
}

int main(int argc, char **argv)
{
    // Then rank 1 has no spool, and its further endpoints have no rings.
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "unlike") && !strcmp(test_variable("PMI_RANK", ""), "1")) {
        setenv("VERBATIM_SHM_SPOOL_SIZE", "0", 1);
        setenv("VERBATIM_SHM_RING_BUDGET", "64K", 1);
    }
    start_pair(!strcmp(mode, "unlike") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Comm comms[COMMS];
    for (int at = 0; at < COMMS; at++)
        CHECK_OK(MPI_Comm_dup(WORLD, &comms[at]));
    struct counter spooled = counter_start("shm_spooled_bytes");
    struct rng rng = rng_stream(0);
    for (int round = 0; round < quick_or_full(300, 10000); round++) {
        test_case("round %d", round);
        exchange_window(&rng, round % 2 ? WORLD : comms[rng_below(&rng, COMMS)]);
    }
    CHECK_GT(counter_finish(spooled), 0); // Also for a rank that has only its peer's slots.
    if (!strcmp(mode, "counted"))
        check_counts();
    for (int at = 0; at < COMMS; at++)
        MPI_Comm_free(&comms[at]);
    MPI_Type_free(&every_other);
    return MPI_Finalize();
}
