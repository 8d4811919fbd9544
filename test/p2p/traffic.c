// Random traffic in every mode and size arrives whole, and matches as MPI's order demands: each
// receive gets the earliest message from its source that fits and that no earlier receive took.
//
// run: ranks=2,5 on=shm
// run: ranks=3 on=shm deny=cma
// run: ranks=3 on=shm deny=membarrier VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=3 on=shm VERBATIM_P2P_UNEXPECTED_BUDGET=4K VERBATIM_SHM_RING_BUDGET=0
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=cma
// run: ranks=3 on=shm VERBATIM_P2P_SHM_COPY=ring VERBATIM_SHM_SPOOL_SIZE=48K
// run: ranks=2 on=shm VERBATIM_SHM_SPOOL_SIZE=0
// run: ranks=3 on=ib
// run: ranks=4 on=mixed device=strict VERBATIM_P2P_UNEXPECTED_BUDGET=4K VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=2 on=ib memlock=8M
// run: ranks=4 on=rails,pair only=full limit=200
#include "support/mpi_check.h"
#include "support/random.h"

#define MESSAGES_MAX 60
#define TAGS 4

struct message {
    int source, destination, tag, size;
    uint64_t key;
    bool is_taken;
};

struct receive {
    int source, tag; // As asked for.
    char *buffer;
    bool has_blocked;
    MPI_Status status; // If it has.
};

struct round {
    struct message messages[MESSAGES_MAX];
    int message_count, largest;
    struct receive receives[MESSAGES_MAX];
    int receive_count;
    MPI_Request requests[2 * MESSAGES_MAX]; // The receives', then each message's.
    MPI_Status statuses[2 * MESSAGES_MAX];
    char *payloads[MESSAGES_MAX];
};

static int rank, size;
static MPI_Comm comm;

// Every rank draws the same messages.
static void draw_messages(struct round *round, struct rng *shared, int size_max)
{
    int shift = rng_one_in(shared, 2) ? (int)rng_below(shared, size) : -1;
    round->message_count = (int)rng_between(shared, 1, MESSAGES_MAX);
    for (int at = 0; at < round->message_count; at++) {
        struct message *message = &round->messages[at];
        message->source = (int)rng_below(shared, size);
        message->destination =
            shift < 0 ? (int)rng_below(shared, size) : (message->source + shift) % size;
        message->tag = (int)rng_below(shared, TAGS);
        message->size = (int)rng_size(shared, size_max);
        message->key = rng_next(shared);
        round->largest = message->size > round->largest ? message->size : round->largest;
    }
}

// The model: the earliest message left that a receive of this source and tag would take.
static struct message *earliest(struct round *round, int source, int tag)
{
    for (struct message *message = round->messages;
         message < round->messages + round->message_count; message++)
        if (!message->is_taken && message->destination == rank &&
            (source == MPI_ANY_SOURCE || source == message->source) &&
            (tag == MPI_ANY_TAG || tag == message->tag))
            return message;
    return NULL;
}

static bool has_one_sender(const struct round *round, int source)
{
    for (int at = 0; at < round->message_count; at++)
        if (round->messages[at].destination == rank && round->messages[at].source != source)
            return false;
    return true;
}

// With several senders, which one a wildcard takes is open, so the receives only ever get wider:
// then each finds a message whatever the order of arrival.
static void draw_receives(struct round *round, struct rng *own)
{
    int width = 0;
    while (earliest(round, MPI_ANY_SOURCE, MPI_ANY_TAG)) {
        struct message *aim = &round->messages[rng_below(own, round->message_count)];
        if (aim->is_taken || aim->destination != rank)
            continue;
        width += rng_one_in(own, 10);
        bool free_choice = has_one_sender(round, aim->source);
        bool any_source = free_choice ? rng_one_in(own, 3) : width > 0;
        bool any_tag = free_choice || width == 0 ? rng_one_in(own, 3) : width > 1;
        struct receive *receive = &round->receives[round->receive_count++];
        *receive = (struct receive){any_source ? MPI_ANY_SOURCE : aim->source,
                                    any_tag ? MPI_ANY_TAG : aim->tag,
                                    .buffer = test_alloc(round->largest + 1)};
        earliest(round, receive->source, receive->tag)->is_taken = true;
    }
    for (int at = 0; at < round->message_count; at++)
        round->messages[at].is_taken = false;
}

static void post_send(struct round *round, int at, struct rng *own)
{
    const struct message *message = &round->messages[at];
    pattern_fill(round->payloads[at] = test_alloc(message->size), message->size, message->key);
    __typeof__(MPI_Isend) *const modes[] = {MPI_Isend, MPI_Isend, MPI_Issend, MPI_Ibsend};
    CHECK_OK(modes[rng_below(own, LENGTH(modes))](round->payloads[at], message->size, MPI_BYTE,
                                                  message->destination, message->tag, comm,
                                                  &round->requests[MESSAGES_MAX + at]));
}

static void post_receive(struct round *round, int at, bool may_block, struct rng *own)
{
    struct receive *receive = &round->receives[at];
    if ((receive->has_blocked = may_block && rng_one_in(own, 2))) {
        CHECK_OK(MPI_Recv(receive->buffer, round->largest, MPI_BYTE, receive->source, receive->tag,
                          comm, &receive->status));
        return;
    }
    int found = 0;
    MPI_Message message;
    if (rng_one_in(own, 4))
        CHECK_OK(
            MPI_Improbe(receive->source, receive->tag, comm, &found, &message, MPI_STATUS_IGNORE));
    if (found)
        CHECK_OK(
            MPI_Imrecv(receive->buffer, round->largest, MPI_BYTE, &message, &round->requests[at]));
    else
        CHECK_OK(MPI_Irecv(receive->buffer, round->largest, MPI_BYTE, receive->source, receive->tag,
                           comm, &round->requests[at]));
}

static void post_all(struct round *round, struct rng *own)
{
    for (size_t at = 0; at < LENGTH(round->requests); at++)
        round->requests[at] = MPI_REQUEST_NULL;
    int64_t eagerness = rng_between(own, 1, 9);
    for (int sent = 0, posted = 0; sent < round->message_count || posted < round->receive_count;) {
        if (rng_one_in(own, 100))
            usleep(rng_below(own, 2000)); // The progress thread takes over.
        if (posted < round->receive_count && rng_below(own, 10) < eagerness)
            post_receive(round, posted++, sent == round->message_count, own);
        else if (sent < round->message_count && round->messages[sent++].source == rank)
            post_send(round, sent - 1, own);
    }
}

static void check_receives(struct round *round)
{
    for (int at = 0; at < round->receive_count; at++) {
        const struct receive *receive = &round->receives[at];
        const MPI_Status *status = receive->has_blocked ? &receive->status : &round->statuses[at];
        CHECK(receive->source == MPI_ANY_SOURCE || receive->source == status->MPI_SOURCE);
        struct message *expected = earliest(round, status->MPI_SOURCE, receive->tag);
        CHECK(expected);
        expected->is_taken = true;
        int count;
        CHECK_OK(MPI_Get_count(status, MPI_BYTE, &count));
        CHECK_EQ(status->MPI_TAG, expected->tag);
        CHECK_EQ(count, expected->size);
        CHECK_PATTERN(receive->buffer, count, expected->key);
        CHECK_EQ(receive->buffer[count], 0);
        free(receive->buffer);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    rank = rank_in(comm);
    size = size_of(comm);
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    struct rng shared = rng_stream(0), own = rng_stream(1 + rank);
    int64_t rounds = test_is_emulated() ? quick_or_full(12, 100) : quick_or_full(150, 2000);
    for (int64_t number = 0; number < rounds; number++) {
        test_case("round %lld", (long long)number);
        struct round *round = test_alloc(sizeof *round);
        draw_messages(round, &shared, number % 4 ? 20000 : 1 << 20);
        draw_receives(round, &own);
        post_all(round, &own);
        CHECK_OK(MPI_Waitall(LENGTH(round->requests), round->requests, round->statuses));
        check_receives(round);
        for (int at = 0; at < round->message_count; at++)
            free(round->payloads[at]);
        free(round);
        CHECK_OK(MPI_Barrier(comm));
    }
    return MPI_Finalize();
}
