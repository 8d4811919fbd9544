// Random traffic in every mode and size arrives whole, and matches as MPI's order demands: each
// receive gets the earliest message from its source that fits and that no earlier receive took.
// Some buffers have gaps, some are too small, and some calls are cancelled and made again.
//
// run: ranks=2,5 on=shm
// run: ranks=3 on=shm deny=cma
// run: ranks=3 on=shm deny=cma VERBATIM_STATS=1 VERBATIM_P2P_SHM_COPY=cma
// run: ranks=3 on=shm deny=membarrier VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=3 on=shm VERBATIM_P2P_UNEXPECTED_BUDGET=4K VERBATIM_SHM_RING_BUDGET=0
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=cma
// run: ranks=3 on=shm VERBATIM_P2P_SHM_COPY=ring VERBATIM_SHM_SPOOL_SIZE=96K
// run: ranks=2 on=shm VERBATIM_SHM_SPOOL_SIZE=0
// run: ranks=3 on=ib
// run: ranks=2 on=ib device=meagre VERBATIM_P2P_IB_EAGER_LIMIT=256K VERBATIM_IB_BUFFERS=24
// run: ranks=3 on=ib device=mlx5,meagre STRICT_SPEED=SDR VERBATIM_IB_BUFFERS=24
// run: ranks=2 on=rails device=mlx5 VERBATIM_P2P_IB_EAGER_LIMIT=64
// run: ranks=4 on=mixed device=strict VERBATIM_P2P_UNEXPECTED_BUDGET=4K VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=2 on=ib memlock=8M
// run: ranks=4 on=rails,pair only=full limit=200
// run: ranks=3 on=tcp VERBATIM_TRANSPORT=tcp limit=300
// run: ranks=4 on=tcp VERBATIM_P2P_UNEXPECTED_BUDGET=4K VERBATIM_P2P_SLEEP_AFTER=0 limit=300
// run: ranks=2 on=tcp VERBATIM_P2P_TCP_EAGER_LIMIT=64 only=full limit=300
// run: ranks=2 on=tcp socket_buffers=4K only=full limit=600
#include "support/mpi_check.h"
#include "support/random.h"

#define MESSAGES_MAX 60
#define TAGS 4

// Its data lies in blocks, each followed by a gap of one byte.
struct buffer {
    char *bytes;
    int size, block;
    MPI_Datatype type; // Of it all.
};

struct message {
    int source, destination, tag, size;
    uint64_t key;
    bool is_taken;
};

struct receive {
    int source, tag; // As asked for.
    struct buffer buffer;
    bool has_ended;
    MPI_Status status; // If it has.
};

struct round {
    struct message messages[MESSAGES_MAX];
    int message_count, largest;
    struct receive receives[MESSAGES_MAX];
    int receive_count;
    MPI_Request requests[2 * MESSAGES_MAX]; // The receives', then each message's.
    MPI_Status statuses[2 * MESSAGES_MAX];
    struct buffer payloads[MESSAGES_MAX];
};

static int rank, size;
static MPI_Comm comm;

static struct buffer new_buffer(int bytes, struct rng *own)
{
    int block = rng_one_in(own, 3) ? (int)rng_between(own, 16, 6000) : bytes + 1;
    struct buffer buffer = {test_alloc(bytes + bytes / block + 1), bytes, block, MPI_BYTE};
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    CHECK_OK(MPI_Type_vector(bytes / block, block, block + 1, MPI_BYTE, &parts[0]));
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, bytes % block},
                                    (MPI_Aint[]){0, (MPI_Aint)(bytes / block) * (block + 1)}, parts,
                                    &buffer.type));
    CHECK_OK(MPI_Type_free(&parts[0]));
    CHECK_OK(MPI_Type_commit(&buffer.type));
    return buffer;
}

// Writes the first `bytes` of a pattern into blocks that are otherwise zero.
static char *lay_out(char *blocks, int block, int bytes, uint64_t key)
{
    char *packed = test_alloc(bytes);
    pattern_fill(packed, bytes, key);
    for (int at = 0; at < bytes; at += block)
        memcpy(blocks + at + at / block, packed + at, bytes - at < block ? bytes - at : block);
    free(packed);
    return blocks;
}

static void free_buffer(struct buffer *buffer)
{
    if (buffer->bytes)
        CHECK_OK(MPI_Type_free(&buffer->type));
    free(buffer->bytes);
}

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
        int capacity = rng_one_in(own, 6) ? (int)rng_size(own, round->largest) : round->largest;
        struct receive *receive = &round->receives[round->receive_count++];
        *receive =
            (struct receive){any_source ? MPI_ANY_SOURCE : aim->source,
                             any_tag ? MPI_ANY_TAG : aim->tag, .buffer = new_buffer(capacity, own)};
        earliest(round, receive->source, receive->tag)->is_taken = true;
    }
    for (int at = 0; at < round->message_count; at++)
        round->messages[at].is_taken = false;
}

// If not, the request has ended in the usual way.
static bool cancels(MPI_Request *request, MPI_Status *status, struct rng *own)
{
    int is_cancelled;
    if (rng_one_in(own, 2))
        usleep(rng_below(own, 200));
    CHECK_OK(MPI_Cancel(request));
    status->MPI_ERROR = MPI_Wait(request, status);
    CHECK_OK(MPI_Test_cancelled(status, &is_cancelled));
    return is_cancelled;
}

static void post_send(struct round *round, int at, struct rng *own)
{
    const struct message *message = &round->messages[at];
    struct buffer payload = round->payloads[at] = new_buffer(message->size, own);
    lay_out(payload.bytes, payload.block, message->size, message->key);
    __typeof__(MPI_Isend) *const modes[] = {MPI_Isend, MPI_Isend, MPI_Issend, MPI_Ibsend};
    MPI_Request *request = &round->requests[MESSAGES_MAX + at];
    MPI_Status status = {.MPI_ERROR = MPI_SUCCESS};
    do
        CHECK_OK(modes[rng_below(own, LENGTH(modes))](
            payload.bytes, 1, payload.type, message->destination, message->tag, comm, request));
    while (rng_one_in(own, 12) && cancels(request, &status, own));
    CHECK_OK(status.MPI_ERROR);
}

static void post_receive(struct round *round, int at, bool may_block, struct rng *own)
{
    struct receive *receive = &round->receives[at];
    struct buffer buffer = receive->buffer;
    MPI_Request *request = &round->requests[at];
    int found = 0;
    MPI_Message message;
    if (rng_one_in(own, 4))
        CHECK_OK(
            MPI_Improbe(receive->source, receive->tag, comm, &found, &message, MPI_STATUS_IGNORE));
    if (found)
        CHECK_OK(MPI_Imrecv(buffer.bytes, 1, buffer.type, &message, request));
    else if (may_block && rng_one_in(own, 2))
        receive->status.MPI_ERROR = MPI_Recv(buffer.bytes, 1, buffer.type, receive->source,
                                             receive->tag, comm, &receive->status);
    else
        do
            CHECK_OK(MPI_Irecv(buffer.bytes, 1, buffer.type, receive->source, receive->tag, comm,
                               request));
        while (rng_one_in(own, 12) && cancels(request, &receive->status, own));
    receive->has_ended = *request == MPI_REQUEST_NULL;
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
        const MPI_Status *status = receive->has_ended ? &receive->status : &round->statuses[at];
        CHECK(receive->source == MPI_ANY_SOURCE || receive->source == status->MPI_SOURCE);
        struct message *expected = earliest(round, status->MPI_SOURCE, receive->tag);
        CHECK(expected);
        expected->is_taken = true;
        struct buffer buffer = receive->buffer;
        int count, fits = expected->size < buffer.size ? expected->size : buffer.size;
        CHECK_CLASS(status->MPI_ERROR, fits < expected->size ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_OK(MPI_Get_count(status, MPI_BYTE, &count));
        CHECK_EQ(status->MPI_TAG, expected->tag);
        CHECK_EQ(count, fits);
        size_t span = buffer.size + buffer.size / buffer.block + 1;
        char *wanted = lay_out(test_alloc(span), buffer.block, fits, expected->key);
        CHECK_BYTES(buffer.bytes, wanted, span);
        free(wanted);
        free_buffer(&buffer);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    CHECK_OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    rank = rank_in(comm);
    size = size_of(comm);
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    struct rng shared = rng_stream(0), own = rng_stream(1 + rank);
    int64_t rounds = test_is_emulated() ? quick_or_full(12, 100) : quick_or_full(150, 2000);
    for (int64_t number = 0; number < rounds; number++) {
        test_case("round %lld", (long long)number);
        struct round *round = test_alloc(sizeof *round);
        draw_messages(round, &shared, number % 4 ? (number % 2 ? 20000 : 100000) : 1 << 20);
        draw_receives(round, &own);
        post_all(round, &own);
        for (size_t at = 0; at < LENGTH(round->requests); at++)
            round->statuses[at].MPI_ERROR = MPI_SUCCESS;
        MPI_Waitall(LENGTH(round->requests), round->requests, round->statuses);
        for (int at = MESSAGES_MAX; at < 2 * MESSAGES_MAX; at++)
            CHECK_OK(round->statuses[at].MPI_ERROR);
        check_receives(round);
        for (int at = 0; at < round->message_count; at++)
            free_buffer(&round->payloads[at]);
        free(round);
        CHECK_OK(MPI_Barrier(comm));
    }
    return MPI_Finalize();
}
