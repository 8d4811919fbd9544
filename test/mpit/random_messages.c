// random_messages STEPS [careless|threads]: the ranks send, receive, cancel and pause at random, in
// all ways. Each message carries the number of the call that sent it, so rank R can write to log.R
// what the trace must show. A `careless` program also frees requests whose fate it does not know.
#include "support/mpi_check.h"
#include "support/random.h"
#include <pthread.h>

enum { COMMS = 6, TAGS = 3, SLOTS = 12, LARGE = 70000, PAUSED = -1 };

struct label {
    int rank, thread, call;
};

union buffer {
    struct label label;
    char bytes[LARGE];
};

struct envelope {
    MPI_Comm comm;
    int rank, tag;
};

struct slot {
    const char *maker;
    bool sends, receives, persists, is_active;
    int made_by; // The number of that call.
    union buffer *out, *in;
};

static MPI_Comm comms[COMMS];
static int own_rank, peer_counts[COMMS], steps;
static bool is_careless, has_threads, is_paused;
static FILE *log_file;

static _Thread_local struct rng rng;
static _Thread_local int thread, calls;
static _Thread_local struct slot slots[SLOTS];
static _Thread_local MPI_Request requests[SLOTS];
static _Thread_local union buffer scratch;

// The number of the next call, among those of this thread in the trace.
static int next_call(void)
{
    return is_paused ? PAUSED : calls;
}

#define CALL(call) (calls += !is_paused, (call))

static int last_call(void)
{
    return is_paused ? PAUSED : calls - 1;
}

static void *labelled(union buffer *buffer)
{
    buffer->label = (struct label){own_rank, thread, next_call()};
    return buffer;
}

static void log_receive(const union buffer *buffer, const char *maker, int made_by,
                        const MPI_Status *status, int bytes)
{
    fprintf(log_file, "%d %d %d %d %d %s %d %d %d %d\n", buffer->label.rank, buffer->label.thread,
            buffer->label.call, thread, last_call(), maker, made_by, status->MPI_SOURCE,
            status->MPI_TAG, bytes);
}

static void log_status(const union buffer *buffer, const char *maker, int made_by,
                       const MPI_Status *status)
{
    int is_cancelled, bytes;
    MPI_Test_cancelled(status, &is_cancelled);
    MPI_Get_count(status, MPI_BYTE, &bytes);
    if (!is_cancelled)
        log_receive(buffer, maker, made_by, status, bytes);
    calls += is_paused ? 0 : 2;
}

static struct envelope any_envelope(bool has_wildcards)
{
    int index = (int)rng_below(&rng, COMMS);
    struct envelope envelope = {comms[index], (int)rng_below(&rng, peer_counts[index]),
                                (int)rng_below(&rng, TAGS)};
    if (has_wildcards && rng_one_in(&rng, 3))
        envelope.rank = MPI_ANY_SOURCE;
    if (has_wildcards && rng_one_in(&rng, 3))
        envelope.tag = MPI_ANY_TAG;
    return envelope;
}

static int small_size(void)
{
    return (int)rng_between(&rng, sizeof(struct label), 100);
}

static void start_send(struct slot *slot, MPI_Request *request)
{
    static const struct {
        const char *name;
        int (*call)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    } ways[] = {{"MPI_Isend", MPI_Isend},           {"MPI_Issend", MPI_Issend},
                {"MPI_Ibsend", MPI_Ibsend},         {"MPI_Send_init", MPI_Send_init},
                {"MPI_Ssend_init", MPI_Ssend_init}, {"MPI_Bsend_init", MPI_Bsend_init}};
    int way = (int)rng_below(&rng, 6), size = rng_one_in(&rng, 4) ? LARGE : small_size();
    struct envelope to = any_envelope(false);
    labelled(slot->out);
    CALL(ways[way].call(slot->out, size, MPI_BYTE, to.rank, to.tag, to.comm, request));
    slot->maker = ways[way].name;
    slot->sends = true;
    slot->persists = way >= 3;
}

static void start_receive(struct slot *slot, MPI_Request *request)
{
    struct envelope from = any_envelope(true);
    int way = (int)rng_below(&rng, is_careless ? 4 : 3), found = 0;
    MPI_Message message;
    if (way == 2)
        CALL(MPI_Improbe(from.rank, from.tag, from.comm, &found, &message, MPI_STATUS_IGNORE));
    slot->receives = true;
    slot->persists = way == 1;
    if (found) {
        slot->maker = "MPI_Imrecv";
        CALL(MPI_Imrecv(slot->in, LARGE, MPI_BYTE, &message, request));
    } else if (way == 3) {
        slot->maker = "MPI_Isendrecv";
        slot->sends = true;
        labelled(slot->out);
        CALL(MPI_Isendrecv(slot->out, LARGE, MPI_BYTE, 0, 0, slot->in, LARGE, MPI_BYTE, from.rank,
                           from.tag, from.comm, request));
    } else {
        slot->maker = slot->persists ? "MPI_Recv_init" : "MPI_Irecv";
        CALL((slot->persists ? MPI_Recv_init : MPI_Irecv)(slot->in, LARGE, MPI_BYTE, from.rank,
                                                          from.tag, from.comm, request));
    }
}

static void start(int index)
{
    struct slot *slot = &slots[index];
    if (requests[index] != MPI_REQUEST_NULL) {
        labelled(slot->out);
        CALL(rng_one_in(&rng, 2) ? MPI_Start(&requests[index]) : MPI_Startall(1, &requests[index]));
        slot->is_active = true;
        return;
    }
    *slot =
        (struct slot){.out = slot->out ?: test_alloc(LARGE), .in = slot->in ?: test_alloc(LARGE)};
    (rng_one_in(&rng, 2) ? start_send : start_receive)(slot, &requests[index]);
    slot->made_by = last_call();
    slot->is_active = !slot->persists;
}

// The library may use its buffers for ever.
static void abandon(int index)
{
    static union buffer *volatile kept[1 << 16] __attribute__((used));
    static _Atomic int count;
    struct slot *slot = &slots[index];
    CALL(MPI_Request_free(&requests[index]));
    if (slot->is_active) {
        kept[count++ & 0xffff] = slot->out;
        kept[count++ & 0xffff] = slot->in;
        slot->out = slot->in = NULL;
    }
    slot->is_active = false;
}

// All of one call's are logged under its number.
static void finished(int count, const int *indices, const MPI_Status *statuses)
{
    int completing_call = calls, further = 0;
    for (int at = 0; at < count; at++) {
        struct slot *slot = &slots[indices[at]];
        if (slot->is_active && slot->receives)
            log_status(slot->in, slot->maker, slot->made_by, &statuses[at]);
        slot->is_active = false;
        further += calls - completing_call;
        calls = completing_call;
    }
    calls += further;
}

static void test_some(int index)
{
    MPI_Status statuses[SLOTS];
    int indices[SLOTS] = {index}, count = 0, way = (int)rng_below(&rng, 4);
    if (way == 0) {
        CALL(MPI_Testsome(SLOTS, requests, &count, indices, statuses));
    } else if (way == 1) {
        CALL(MPI_Testany(SLOTS, requests, indices, &count, statuses));
        count = count && indices[0] != MPI_UNDEFINED;
    } else if (way == 2) {
        CALL(MPI_Test(&requests[index], &count, statuses));
    } else {
        CALL(MPI_Request_get_status(requests[index], &count, MPI_STATUS_IGNORE));
        if (count)
            CALL(MPI_Waitall(1, &requests[index], statuses));
    }
    finished(count == MPI_UNDEFINED ? 0 : count, indices, statuses);
}

// False if there is none. The status that is logged is the probe's.
static bool receive_one(struct envelope from)
{
    MPI_Status status;
    MPI_Message message;
    int found, way = has_threads ? 0 : (int)rng_below(&rng, 4);
    if (way == 0)
        CALL(MPI_Improbe(from.rank, from.tag, from.comm, &found, &message, &status));
    else
        CALL(MPI_Iprobe(from.rank, from.tag, from.comm, &found, &status));
    if (!found)
        return false;
    if (way == 1)
        CALL(MPI_Mprobe(from.rank, from.tag, from.comm, &message, MPI_STATUS_IGNORE));
    if (way <= 1) {
        CALL(MPI_Mrecv(&scratch, LARGE, MPI_BYTE, &message, MPI_STATUS_IGNORE));
    } else if (way == 2) {
        CALL(
            MPI_Recv(&scratch, LARGE, MPI_BYTE, from.rank, from.tag, from.comm, MPI_STATUS_IGNORE));
    } else {
        struct label label = {own_rank, thread, next_call()};
        CALL(MPI_Sendrecv(&label, sizeof label, MPI_BYTE, 0, 1, &scratch, LARGE, MPI_BYTE,
                          from.rank, from.tag, from.comm, MPI_STATUS_IGNORE));
    }
    log_status(&scratch,
               way <= 1   ? "MPI_Mrecv"
               : way == 2 ? "MPI_Recv"
                          : "MPI_Sendrecv",
               PAUSED, &status);
    return true;
}

static void set_pause(bool pauses)
{
    MPI_Pcontrol(!pauses);
    is_paused = pauses;
}

static void step(void)
{
    int index = (int)rng_below(&rng, SLOTS), choice = (int)rng_below(&rng, 100);
    struct slot *slot = &slots[index];
    struct envelope to = any_envelope(false);
    bool is_taken = requests[index] != MPI_REQUEST_NULL;
    if (choice < 35 && !slot->is_active) {
        start(index);
    } else if (choice < 55) {
        test_some(index);
    } else if (choice < 65) {
        labelled(&scratch);
        CALL((choice < 60 ? MPI_Send : MPI_Bsend)(&scratch, small_size(), MPI_BYTE, to.rank, to.tag,
                                                  to.comm));
    } else if (choice < 90) {
        receive_one(any_envelope(true));
    } else if (choice < 95 && slot->is_active) {
        CALL(MPI_Cancel(&requests[index]));
        if (is_careless && rng_one_in(&rng, 8))
            abandon(index);
    } else if (choice < 98 && is_taken && (!slot->is_active || (is_careless && choice == 97))) {
        abandon(index);
    } else if (choice >= 98 && !has_threads) {
        set_pause(!is_paused && choice == 99);
    }
}

// Two requests have the same envelope, and are used in the other order than they were made.
static void send_partitions(void)
{
    int size = peer_counts[0], to = (own_rank + 1) % size, from = (own_rank + size - 1) % size;
    struct label out[2][2], in[2][2];
    MPI_Request sends[2], receives[2];
    int made_by[2];
    for (int at = 0; at < 2; at++) {
        CALL(MPI_Psend_init(out[at], 2, sizeof **out, MPI_BYTE, to, 0, comms[0], MPI_INFO_NULL,
                            &sends[at]));
        made_by[at] = next_call();
        CALL(MPI_Precv_init(in[at], 1, sizeof *in, MPI_BYTE, from, 0, comms[0], MPI_INFO_NULL,
                            &receives[at]));
    }
    for (int round = 0; round < 4; round++) {
        int at = 1 - round % 2;
        MPI_Status status;
        CALL(MPI_Start(&sends[at]));
        CALL(MPI_Start(&receives[at]));
        for (int part = 1; part >= 0; part--) {
            out[at][part] = (struct label){own_rank, thread, next_call()};
            CALL(MPI_Pready(part, sends[at]));
        }
        CALL(MPI_Wait(&receives[at], &status));
        scratch.label = in[at][0];
        log_status(&scratch, "MPI_Precv_init", made_by[at], &status);
        CALL(MPI_Wait(&sends[at], MPI_STATUS_IGNORE));
    }
    for (int at = 0; at < 2; at++) {
        CALL(MPI_Request_free(&sends[at]));
        CALL(MPI_Request_free(&receives[at]));
    }
}

// Until no send is left on any rank. Buffered ones have gone once the request for that is complete.
static void drain(void)
{
    MPI_Request flush, vote = MPI_REQUEST_NULL;
    CALL(MPI_Buffer_iflush(&flush));
    for (int is_busy = 1, is_flushed, has_voted = 0, votes = 1;
         !has_voted || *(volatile int *)&votes;) {
        for (int index = 0; index < COMMS; index++)
            while (receive_one((struct envelope){comms[index], MPI_ANY_SOURCE, MPI_ANY_TAG}))
                continue;
        test_some((int)rng_below(&rng, SLOTS));
        CALL(MPI_Test(&flush, &is_flushed, MPI_STATUS_IGNORE));
        if (vote == MPI_REQUEST_NULL) {
            is_busy = !is_flushed;
            for (int index = 0; index < SLOTS; index++)
                is_busy |= slots[index].is_active && !slots[index].receives;
            CALL(MPI_Iallreduce(&is_busy, &votes, 1, MPI_INT, MPI_SUM, comms[thread - 1], &vote));
        }
        CALL(MPI_Test(&vote, &has_voted, MPI_STATUS_IGNORE));
    }
}

static void *work(void *number)
{
    thread = (int)(intptr_t)number;
    rng = rng_stream(2 * own_rank + thread);
    for (int index = 0; index < SLOTS; index++)
        requests[index] = MPI_REQUEST_NULL;
    if (thread == 1)
        send_partitions();
    for (int count = 0; count < steps; count++)
        step();
    drain();
    for (int index = 0; index < SLOTS; index++) {
        MPI_Status status;
        if (slots[index].is_active) {
            CALL(MPI_Cancel(&requests[index]));
            CALL(MPI_Wait(&requests[index], &status));
            finished(1, &index, &status);
        }
        if (requests[index] != MPI_REQUEST_NULL)
            abandon(index);
        free(slots[index].in);
        free(slots[index].out);
    }
    return NULL;
}

// The parts of a split share a context, and so do the two sides of an intercommunicator.
static void make_comms(void)
{
    comms[0] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    comms[2] = MPI_COMM_SELF;
    MPI_Comm_split(MPI_COMM_WORLD, own_rank % 2, -own_rank, &comms[3]);
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, own_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - own_rank % 2, TAGS, &comms[4]);
    MPI_Intercomm_merge(comms[4], own_rank % 2 == 0, &comms[5]);
    for (int index = 0; index < COMMS; index++)
        (index == 4 ? MPI_Comm_remote_size : MPI_Comm_size)(comms[index], &peer_counts[index]);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    steps = atoi(argv[1]);
    is_careless = argc > 2 && strcmp(argv[2], "careless") == 0;
    has_threads = argc > 2 && strcmp(argv[2], "threads") == 0;
    int provided;
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    set_pause(true);
    own_rank = rank_in(MPI_COMM_WORLD);
    make_comms();
    set_pause(false);
    char name[32];
    snprintf(name, sizeof name, "log.%d", own_rank);
    CHECK((log_file = fopen(name, "w")));
    pthread_t other = 0;
    if (has_threads)
        pthread_create(&other, NULL, work, (void *)2);
    work((void *)1);
    if (has_threads)
        pthread_join(other, NULL);
    fclose(log_file);
    return MPI_Finalize();
}
