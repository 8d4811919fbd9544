// Messages in all modes, on the teams' own communicators and on those that all threads share.
#include "threads.h"

#define POOL_TAG 32767
#define BURST 40

static struct channel shared[3];
static MPI_Comm team_comms[THREADS];
static _Atomic uint64_t pool_balance; // The keys sent less those received.

MPI_Info assertions(bool all)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    if (all) {
        MPI_Info_set(info, "mpi_assert_no_any_source", "true");
        MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");
    }
    return info;
}

void messages_open(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    shared[0] = (struct channel){MPI_COMM_WORLD, true, true};
    for (int all = 0; all < 2; all++) {
        MPI_Info info = assertions(all);
        shared[1 + all] = (struct channel){MPI_COMM_NULL, !all, !all};
        MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &shared[1 + all].comm);
        MPI_Info_free(&info);
    }
    for (int thread = 0; thread < THREADS; thread++)
        MPI_Comm_dup(MPI_COMM_WORLD, &team_comms[thread]);
}

void messages_join(void)
{
    me.comm = team_comms[me.thread];
}

void messages_leave(void)
{
    MPI_Barrier(me.comm);
    MPI_Comm_free(&me.comm);
}

void messages_close(void)
{
    uint64_t balance = pool_balance;
    MPI_Allreduce(MPI_IN_PLACE, &balance, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(balance, 0);
    int is_one_left;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &is_one_left, MPI_STATUS_IGNORE);
    CHECK(!is_one_left);
    MPI_Comm_free(&shared[1].comm);
    MPI_Comm_free(&shared[2].comm);
    void *buffer;
    int bytes;
    MPI_Buffer_detach(&buffer, &bytes);
}

struct channel shared_channel(struct rng *rng)
{
    return shared[rng_below(rng, LENGTH(shared))];
}

struct channel some_channel(void)
{
    if (rng_one_in(&me.team_rng, 3))
        return (struct channel){me.comm, true, true};
    return shared_channel(&me.team_rng);
}

// The collectives of each shared communicator are one team's.
MPI_Comm collective_comm(void)
{
    bool is_shared = me.thread < (int)LENGTH(shared) && rng_one_in(&me.team_rng, 2);
    return is_shared ? shared[me.thread].comm : me.comm;
}

// No other team has it, and this one not again before its ranks have met.
int next_tag(void)
{
    return me.messages++ % 4000 * THREADS + me.thread;
}

struct shift shift_open(struct channel channel)
{
    int distance = rng_one_in(&me.team_rng, 5) ? 0 : (int)rng_between(&me.team_rng, 1, size - 1);
    struct shift shift = {.channel = channel,
                          .to = (rank + distance) % size,
                          .from = (rank + size - distance) % size,
                          .tag = next_tag()};
    shift.length = draw_length(&me.team_rng, largest);
    shift.key = rng_next(&me.team_rng);
    shift.outgoing = test_alloc(shift.length);
    shift.incoming = test_alloc(shift.length + 1);
    pattern_fill(shift.outgoing, shift.length, shift.key + rank);
    return shift;
}

static void start_send(const struct shift *shift, MPI_Request *request)
{
    static __typeof__(MPI_Isend) *const modes[] = {MPI_Isend, MPI_Isend, MPI_Issend, MPI_Ibsend};
    modes[rng_below(&me.own_rng, LENGTH(modes))](OUTGOING(*shift), request);
}

static int source_or_any(const struct shift *shift)
{
    return shift->channel.has_any_source && rng_one_in(&me.own_rng, 3) ? MPI_ANY_SOURCE
                                                                       : shift->from;
}

void shift_start(const struct shift *shift, MPI_Request requests[2])
{
    bool sends_first = rng_one_in(&me.own_rng, 2);
    if (sends_first)
        start_send(shift, &requests[0]);
    MPI_Irecv(shift->incoming, shift->length, MPI_BYTE, source_or_any(shift), shift->tag,
              shift->channel.comm, &requests[1]);
    if (!sends_first)
        start_send(shift, &requests[0]);
}

void shift_close(struct shift *shift)
{
    CHECK_PATTERN(shift->incoming, shift->length, shift->key + shift->from);
    CHECK_EQ(shift->incoming[shift->length], 0);
    free(shift->outgoing);
    free(shift->incoming);
}

static int length_in(const MPI_Status *status)
{
    int length;
    MPI_Get_count(status, MPI_BYTE, &length);
    return length;
}

static void check_status(const MPI_Status *status, const struct shift *shift)
{
    CHECK_EQ(status->MPI_SOURCE, shift->from);
    CHECK_EQ(status->MPI_TAG, shift->tag);
    CHECK_EQ(length_in(status), shift->length);
}

// The receive must advance while this thread waits elsewhere, since the peer's send awaits it.
void send_blocking(void)
{
    static __typeof__(MPI_Send) *const modes[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    struct shift shift = shift_open(some_channel());
    int mode = (int)rng_below(&me.team_rng, LENGTH(modes));
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(INCOMING(shift), &request);
    if (modes[mode] == MPI_Rsend)
        MPI_Barrier(me.comm);
    modes[mode](OUTGOING(shift));
    if (rng_one_in(&me.team_rng, 2))
        MPI_Barrier(me.comm);
    MPI_Wait(&request, &status);
    check_status(&status, &shift);
    shift_close(&shift);
}

void receive_blocking(void)
{
    struct shift shift = shift_open(some_channel());
    MPI_Request request;
    MPI_Status status;
    start_send(&shift, &request);
    MPI_Recv(shift.incoming, shift.length + 1, MPI_BYTE, source_or_any(&shift), shift.tag,
             shift.channel.comm, &status);
    check_status(&status, &shift);
    complete(1, &request);
    shift_close(&shift);
}

void send_and_receive(void)
{
    struct shift shift = shift_open(some_channel());
    MPI_Request request;
    switch (rng_below(&me.own_rng, 3)) {
    case 0:
        MPI_Sendrecv(shift.outgoing, shift.length, MPI_BYTE, shift.to, shift.tag, INCOMING(shift),
                     MPI_STATUS_IGNORE);
        break;
    case 1:
        MPI_Isendrecv(shift.outgoing, shift.length, MPI_BYTE, shift.to, shift.tag, INCOMING(shift),
                      &request);
        complete(1, &request);
        break;
    default:
        memcpy(shift.incoming, shift.outgoing, shift.length);
        MPI_Sendrecv_replace(shift.incoming, shift.length, MPI_BYTE, shift.to, shift.tag,
                             shift.from, shift.tag, shift.channel.comm, MPI_STATUS_IGNORE);
    }
    shift_close(&shift);

    // With one tag to send and another to receive.
    struct channel channel = some_channel();
    int tags[MOST_RANKS], to = (rank + 1) % size, from = (rank + size - 1) % size, sender = -1;
    for (int at = 0; at < size; at++)
        tags[at] = next_tag();
    MPI_Sendrecv(&rank, 1, MPI_INT, to, tags[rank], &sender, 1, MPI_INT, from, tags[from],
                 channel.comm, MPI_STATUS_IGNORE);
    CHECK_EQ(sender, from);
}

void send_persistent(void)
{
    static __typeof__(MPI_Send_init) *const modes[] = {MPI_Send_init, MPI_Ssend_init,
                                                       MPI_Bsend_init};
    struct shift shifts[2];
    MPI_Request requests[4];
    for (int at = 0; at < 2; at++) {
        shifts[at] = shift_open(some_channel());
        MPI_Recv_init(INCOMING(shifts[at]), &requests[at]);
        modes[rng_below(&me.own_rng, LENGTH(modes))](OUTGOING(shifts[at]), &requests[2 + at]);
    }
    for (int round = 0; round < 3; round++) {
        for (struct shift *shift = shifts; shift < shifts + 2; shift++) {
            shift->key += shift->channel.has_order ? size : 0;
            pattern_fill(shift->outgoing, shift->length, shift->key + rank);
            memset(shift->incoming, 0, shift->length);
        }
        MPI_Startall(4, requests);
        complete(4, requests);
        for (struct shift *shift = shifts; shift < shifts + 2; shift++)
            CHECK_PATTERN(shift->incoming, shift->length, shift->key + shift->from);
    }
    for (int at = 0; at < 4; at++)
        MPI_Request_free(&requests[at]);
    shift_close(&shifts[0]);
    shift_close(&shifts[1]);
}

// Short messages with one tag. Each is known by its length.
void send_burst(void)
{
    struct channel channel = some_channel();
    int distance = (int)rng_below(&me.team_rng, size), tag = next_tag();
    int to = (rank + distance) % size, from = (rank + size - distance) % size;
    uint64_t key = rng_next(&me.team_rng), seen = 0;
    char outgoing[BURST][BURST], incoming[BURST][BURST];
    MPI_Request sends[BURST], receives[BURST];
    MPI_Status statuses[BURST];
    int early = (int)rng_below(&me.own_rng, BURST);
    for (int at = 0; at < early; at++)
        MPI_Irecv(incoming[at], BURST, MPI_BYTE, from, tag, channel.comm, &receives[at]);
    for (int at = 0; at < BURST; at++) {
        pattern_fill(outgoing[at], at, key + rank * BURST + at);
        MPI_Isend(outgoing[at], at, MPI_BYTE, to, tag, channel.comm, &sends[at]);
    }
    for (int at = early; at < BURST; at++)
        MPI_Irecv(incoming[at], BURST, MPI_BYTE, from, tag, channel.comm, &receives[at]);
    MPI_Waitall(BURST, receives, statuses);
    complete(BURST, sends);
    for (int at = 0; at < BURST; at++) {
        int length = length_in(&statuses[at]);
        CHECK(length == at || !channel.has_order);
        CHECK_PATTERN(incoming[at], length, key + from * BURST + length);
        seen |= 1ULL << length;
    }
    CHECK_EQ(seen, (1ULL << BURST) - 1);
}

static MPI_Message match(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    MPI_Message message;
    int found = rng_one_in(&me.own_rng, 2);
    if (found)
        MPI_Mprobe(source, tag, comm, &message, status);
    for (; !found; sched_yield())
        MPI_Improbe(source, tag, comm, &found, &message, status);
    return MPI_Message_fromint(MPI_Message_toint(message));
}

static void receive_matched(void *buffer, int length, MPI_Message message)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rng_one_in(&me.own_rng, 2))
        MPI_Mrecv(buffer, length, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    else
        MPI_Imrecv(buffer, length, MPI_BYTE, &message, &request);
    complete(1, &request);
}

void probe_first(void)
{
    struct shift shift = shift_open(some_channel());
    MPI_Request request;
    MPI_Status status;
    start_send(&shift, &request);
    int source = source_or_any(&shift), found = rng_one_in(&me.own_rng, 2);
    if (rng_one_in(&me.own_rng, 2)) {
        receive_matched(shift.incoming, shift.length,
                        match(source, shift.tag, shift.channel.comm, &status));
    } else {
        if (found)
            MPI_Probe(source, shift.tag, shift.channel.comm, &status);
        for (; !found; sched_yield())
            MPI_Iprobe(source, shift.tag, shift.channel.comm, &found, &status);
        MPI_Recv(INCOMING(shift), MPI_STATUS_IGNORE);
    }
    check_status(&status, &shift);
    complete(1, &request);
    shift_close(&shift);
}

// Both wildcards. The barrier keeps the next step's messages out.
void take_from_anyone(void)
{
    int length = draw_length(&me.team_rng, largest / size), seen = 0;
    uint64_t key = rng_next(&me.team_rng);
    char *outgoing = test_alloc(length), *incoming = test_alloc(length);
    MPI_Request requests[MOST_RANKS];
    pattern_fill(outgoing, length, key + rank);
    for (int to = 0; to < size; to++)
        MPI_Isend(outgoing, length, MPI_BYTE, to, POOL_TAG - rank, me.comm, &requests[to]);
    for (int count = 0; count < size; count++) {
        MPI_Status status;
        MPI_Recv(incoming, length, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, me.comm, &status);
        CHECK_EQ(status.MPI_TAG, POOL_TAG - status.MPI_SOURCE);
        CHECK_PATTERN(incoming, length, key + status.MPI_SOURCE);
        seen |= 1 << status.MPI_SOURCE;
    }
    CHECK_EQ(seen, (1 << size) - 1);
    complete(size, requests);
    MPI_Barrier(me.comm);
    free(outgoing);
    free(incoming);
}

// All teams use one tag, so a message starts with its key. The barriers see to it that each message
// has a thread that is about to take one, and each such thread a message.
void take_any_threads(void)
{
    MPI_Comm comm = shared[rng_below(&me.team_rng, 2)].comm;
    int length = draw_length(&me.own_rng, largest);
    uint64_t *outgoing = test_alloc(8 + length);
    pool_balance += outgoing[0] = rng_next(&me.own_rng);
    pattern_fill(outgoing + 1, length, outgoing[0]);
    MPI_Request request;
    MPI_Status status;
    int to = (rank + (int)rng_below(&me.team_rng, size)) % size;
    MPI_Barrier(me.comm);
    MPI_Isend(outgoing, 8 + length, MPI_BYTE, to, POOL_TAG, comm, &request);
    MPI_Barrier(me.comm);
    MPI_Message message = match(MPI_ANY_SOURCE, POOL_TAG, comm, &status);
    uint64_t *incoming = test_alloc(length_in(&status));
    receive_matched(incoming, length_in(&status), message);
    CHECK_PATTERN(incoming + 1, length_in(&status) - 8, incoming[0]);
    pool_balance -= incoming[0];
    complete(1, &request);
    free(outgoing);
    free(incoming);
}

static bool cancel(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

// One that nothing matches, and one that races its message.
void cancel_receives(void)
{
    struct shift shift = shift_open(some_channel());
    MPI_Request requests[2], unmatched;
    MPI_Irecv(NULL, 0, MPI_BYTE, source_or_any(&shift), next_tag(), shift.channel.comm, &unmatched);
    shift_start(&shift, requests);
    CHECK(cancel(&unmatched));
    if (cancel(&requests[1]))
        MPI_Recv(INCOMING(shift), MPI_STATUS_IGNORE);
    complete(1, requests);
    shift_close(&shift);
}

// The receiver's answer says that the buffer is free.
void free_active_send(void)
{
    struct channel channel = some_channel();
    while (!channel.has_order)
        channel = some_channel();
    struct shift shift = shift_open(channel);
    MPI_Request request;
    start_send(&shift, &request);
    MPI_Request_free(&request);
    MPI_Recv(INCOMING(shift), MPI_STATUS_IGNORE);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, shift.from, shift.tag, NULL, 0, MPI_BYTE, shift.to, shift.tag,
                 channel.comm, MPI_STATUS_IGNORE);
    shift_close(&shift);
}

// Within a rank, by blocking calls alone, so that each thread must wake the next.
void send_to_next_thread(void)
{
    MPI_Comm comm = shared_channel(&me.crew_rng).comm;
    int length = draw_length(&me.crew_rng, largest), first = POOL_TAG - THREADS + me.crew * CREW;
    uint64_t key = rng_next(&me.crew_rng) + rank;
    char *bytes = test_alloc(length);
    if (me.member == 0)
        pattern_fill(bytes, length, key);
    else
        MPI_Recv(bytes, length, MPI_BYTE, rank, first + me.member, comm, MPI_STATUS_IGNORE);
    (rng_one_in(&me.own_rng, 2) ? MPI_Ssend : MPI_Send)(bytes, length, MPI_BYTE, rank,
                                                        first + (me.member + 1) % CREW, comm);
    if (me.member == 0) {
        memset(bytes, 0, length);
        MPI_Recv(bytes, length, MPI_BYTE, rank, first, comm, MPI_STATUS_IGNORE);
    }
    CHECK_PATTERN(bytes, length, key);
    free(bytes);
}
