// Every way to complete requests, of any mix, and requests that several threads use.
#include "threads.h"

#define MOST_REQUESTS 40
#define SHIFTS 3
#define CREW_TAG 32700

static int to_completer[2];
static pthread_t completer;

// A thread of its own completes the generalized requests, so that their waiters depend on no team.
static void *complete_generalized(void *unused)
{
    MPI_Request request;
    while (read(to_completer[0], &request, sizeof(MPI_Request)) == sizeof(MPI_Request))
        MPI_Grequest_complete(request);
    return unused;
}

void requests_open(void)
{
    CHECK_EQ(pipe(to_completer), 0);
    CHECK_EQ(pthread_create(&completer, NULL, complete_generalized, NULL), 0);
}

void requests_close(void)
{
    close(to_completer[1]);
    CHECK_EQ(pthread_join(completer, NULL), 0);
    close(to_completer[0]);
}

// One call, or one for each request. Returns whether none is active any more.
static bool advance(int way, int count, MPI_Request *requests)
{
    int done = true, index, indices[MOST_REQUESTS];
    switch (way) {
    case 0:
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
        return index == MPI_UNDEFINED;
    case 1:
        MPI_Waitsome(count, requests, &index, indices, MPI_STATUSES_IGNORE);
        return index == MPI_UNDEFINED;
    case 2:
        MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE);
        return done && index == MPI_UNDEFINED;
    case 3:
        MPI_Testsome(count, requests, &index, indices, MPI_STATUSES_IGNORE);
        return index == MPI_UNDEFINED;
    case 4:
        MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
        return done;
    case 5:
        for (int at = 0; at < count && done; at++)
            MPI_Test(&requests[at], &done, MPI_STATUS_IGNORE);
        return done;
    case 6:
        MPI_Request_get_status_all(count, requests, &done, MPI_STATUSES_IGNORE);
        if (done)
            MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        return done;
    case 7:
    case 8:
        for (int at = count - 1; at >= 0; at--)
            MPI_Wait(&requests[at], MPI_STATUS_IGNORE);
        return true;
    default:
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        return true;
    }
}

void complete(int count, MPI_Request *requests)
{
    CHECK_LE(count, MOST_REQUESTS);
    int way = (int)rng_below(&me.own_rng, 12);
    while (!advance(way, count, requests))
        if (way >= 2)
            sched_yield();
}

static int query(void *frees, MPI_Status *status)
{
    CHECK_EQ(*(_Atomic int *)frees, 0);
    MPI_Status_set_cancelled(status, false);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int count_free(void *frees)
{
    ++*(_Atomic int *)frees;
    return MPI_SUCCESS;
}

static int ignore_cancel(void *frees, int is_complete)
{
    (void)frees, (void)is_complete;
    return MPI_SUCCESS;
}

void complete_mixture(void)
{
    MPI_Request requests[2 * SHIFTS + 5], *next = requests;
    struct shift shifts[SHIFTS];
    _Atomic int frees = 0;
    int sum = rank;
    for (int at = 0; at < SHIFTS; at++, next += 2) {
        shifts[at] = shift_open(some_channel());
        shift_start(&shifts[at], next);
    }
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, collective_comm(), next++);
    struct readback from_window = start_window_readback(next++);
    struct readback from_file = start_file_readback(next++);
    *next++ = MPI_REQUEST_NULL;
    MPI_Grequest_start(query, count_free, ignore_cancel, (void *)&frees, next);
    CHECK_EQ(write(to_completer[1], next, sizeof(MPI_Request)), sizeof(MPI_Request));
    for (size_t at = 0; at < LENGTH(requests); at++) {
        size_t other = rng_below(&me.own_rng, (int64_t)at + 1);
        MPI_Request moved = MPI_Request_fromint(MPI_Request_toint(requests[at]));
        requests[at] = requests[other];
        requests[other] = moved;
    }
    complete(LENGTH(requests), requests);
    for (size_t at = 0; at < LENGTH(requests); at++)
        CHECK_EQ(requests[at], MPI_REQUEST_NULL);
    CHECK_EQ(frees, 1);
    CHECK_EQ(sum, size * (size - 1) / 2);
    readback_close(from_window);
    readback_close(from_file);
    for (int at = 0; at < SHIFTS; at++)
        shift_close(&shifts[at]);
}

// A member completes what another has started.
void hand_requests_on(void)
{
    static struct {
        struct shift shift;
        MPI_Request requests[2];
    } started[THREADS];
    started[me.thread].shift = shift_open(shared_channel(&me.team_rng));
    shift_start(&started[me.thread].shift, started[me.thread].requests);
    meet_crew();
    int other = me.crew * CREW + (me.member + 1) % CREW;
    complete(2, started[other].requests);
    shift_close(&started[other].shift);
    meet_crew();
}

// A partitioned shift of sent * received cells, each with a pattern of its own.
struct partitioned {
    int sent, received, cell, from;
    uint64_t key;
    char *outgoing, *incoming;
    MPI_Request requests[2];
};

static void partitioned_open(struct partitioned *shift, struct rng *rng, MPI_Comm comm, int tag)
{
    shift->sent = (int)rng_between(rng, 1, 32);
    shift->received = rng_one_in(rng, 3) ? shift->sent : (int)rng_between(rng, 1, 12);
    int cells = shift->sent * shift->received, distance = (int)rng_below(rng, size);
    shift->cell = draw_length(rng, largest / cells);
    shift->from = (rank + size - distance) % size;
    shift->key = rng_next(rng);
    shift->outgoing = test_alloc((size_t)cells * shift->cell);
    shift->incoming = test_alloc((size_t)cells * shift->cell);
    MPI_Request send, receive;
    MPI_Psend_init(shift->outgoing, shift->sent, (MPI_Count)shift->received * shift->cell, MPI_BYTE,
                   (rank + distance) % size, tag, comm, MPI_INFO_NULL, &send);
    MPI_Precv_init(shift->incoming, shift->received, (MPI_Count)shift->sent * shift->cell, MPI_BYTE,
                   shift->from, tag, comm, MPI_INFO_NULL, &receive);
    shift->requests[0] = send;
    shift->requests[1] = receive;
}

static void partitioned_start(struct partitioned *shift)
{
    shift->key = rng_mix(shift->key);
    MPI_Startall(2, shift->requests);
}

static void partitioned_close(struct partitioned *shift)
{
    MPI_Request_free(&shift->requests[0]);
    MPI_Request_free(&shift->requests[1]);
    free(shift->outgoing);
    free(shift->incoming);
}

// Fills and marks one of `shares` shares of the partitions: a block, or every so many.
static void mark_ready(const struct partitioned *shift, int share, int shares, bool in_blocks)
{
    int list[32], count = 0;
    for (int partition = 0; partition < shift->sent; partition++)
        if ((in_blocks ? partition * shares / shift->sent : partition % shares) == share)
            list[count++] = partition;
    bool singly = rng_one_in(&me.own_rng, 2);
    for (int at = count - 1; at >= 0; at--) {
        for (int cell = list[at] * shift->received; cell < (list[at] + 1) * shift->received; cell++)
            pattern_fill(shift->outgoing + cell * shift->cell, shift->cell,
                         shift->key + cell * size + rank);
        if (singly)
            MPI_Pready(list[at], shift->requests[0]);
    }
    if (singly || count == 0)
        return;
    if (in_blocks)
        MPI_Pready_range(list[0], list[count - 1], shift->requests[0]);
    else
        MPI_Pready_list(count, list, shift->requests[0]);
}

static void check_partition(const struct partitioned *shift, int partition)
{
    for (int cell = partition * shift->sent; cell < (partition + 1) * shift->sent; cell++)
        CHECK_PATTERN(shift->incoming + cell * shift->cell, shift->cell,
                      shift->key + cell * size + shift->from);
}

static void await_partitions(const struct partitioned *shift, int share, int shares)
{
    for (int partition = share; partition < shift->received; partition += shares) {
        int arrived;
        while (MPI_Parrived(shift->requests[1], partition, &arrived), !arrived)
            sched_yield();
        check_partition(shift, partition);
    }
}

static void partitioned_finish(struct partitioned *shift)
{
    complete(2, shift->requests);
    for (int partition = 0; partition < shift->received; partition++)
        check_partition(shift, partition);
}

void send_partitions(void)
{
    MPI_Comm comm = some_channel().comm;
    struct partitioned shift;
    partitioned_open(&shift, &me.team_rng, comm, next_tag());
    for (int round = 0; round < 2; round++) {
        partitioned_start(&shift);
        mark_ready(&shift, 0, 1, rng_one_in(&me.own_rng, 2));
        if (rng_one_in(&me.own_rng, 2))
            await_partitions(&shift, 0, 1);
        partitioned_finish(&shift);
    }
    partitioned_close(&shift);
}

// All members mark partitions of one request, and poll another. They take turns at the rest.
void share_partitions(void)
{
    static struct partitioned shifts[THREADS / CREW];
    struct partitioned *shift = &shifts[me.crew];
    MPI_Comm comm = shared_channel(&me.crew_rng).comm;
    struct rng shape = {rng_next(&me.crew_rng)};
    if (me.member == 0)
        partitioned_open(shift, &shape, comm, CREW_TAG + me.crew);
    for (int round = 0; round < CREW; round++) {
        bool in_blocks = rng_one_in(&me.crew_rng, 2);
        if (me.member == round)
            partitioned_start(shift);
        meet_crew();
        mark_ready(shift, me.member, CREW, in_blocks);
        await_partitions(shift, me.member, CREW);
        meet_crew();
        if (me.member == (round + 1) % CREW)
            partitioned_finish(shift);
    }
    if (me.member == 0)
        partitioned_close(shift);
}
