// Checked traffic between a rank and its neighbours on both sides, up to some distance.
#pragma once

#include "support/mpi_check.h"
#include "support/random.h"
#include <sys/resource.h>

#define IN_FLIGHT 128 // Distances at a time.
#define STRIDE 37     // Between neighbours, so that they are on other hosts too. It is prime.

static int rank, size;

static inline void start(void)
{
    // One agent serves all the pretend hosts, and would get only one rank's share of the cores.
    CHECK_EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_NE(size % STRIDE, 0);
}

static inline int above(int distance)
{
    return (rank + STRIDE * distance) % size;
}

static inline int below(int distance)
{
    return (rank + STRIDE * (size - distance)) % size;
}

// What one rank gives another in a round.
static inline uint64_t key_of(int from, int to, int round)
{
    return rng_mix(((uint64_t)round * size + from) * size + to + 1);
}

static inline int length_of(uint64_t key, int longest)
{
    return (int)rng_size(&(struct rng){key}, longest);
}

static inline void exchange_batch(int first, int count, int round, int longest, char *buffers)
{
    MPI_Request requests[2 * IN_FLIGHT];
    MPI_Status statuses[2 * IN_FLIGHT];
    for (int at = 0; at < count; at++) {
        char *in = buffers + (size_t)2 * at * longest, *out = in + longest;
        uint64_t key = key_of(rank, above(first + at), round);
        pattern_fill(out, length_of(key, longest), key);
        CHECK_OK(
            MPI_Irecv(in, longest, MPI_BYTE, below(first + at), 0, MPI_COMM_WORLD, &requests[at]));
        CHECK_OK(MPI_Isend(out, length_of(key, longest), MPI_BYTE, above(first + at), 0,
                           MPI_COMM_WORLD, &requests[count + at]));
    }
    CHECK_OK(MPI_Waitall(2 * count, requests, statuses));
    for (int at = 0, length; at < count; at++) {
        uint64_t key = key_of(below(first + at), rank, round);
        CHECK_OK(MPI_Get_count(&statuses[at], MPI_BYTE, &length));
        CHECK_EQ(length, length_of(key, longest));
        CHECK_PATTERN(buffers + (size_t)2 * at * longest, length, key);
    }
}

// Sends a message to each of the `reach` ranks above, and receives those from below.
static inline void exchange_messages(int reach, int round, int longest)
{
    char *buffers = test_alloc((size_t)2 * (reach < IN_FLIGHT ? reach : IN_FLIGHT) * longest);
    for (int first = 1; first <= reach; first += IN_FLIGHT) {
        int left = reach + 1 - first;
        exchange_batch(first, left < IN_FLIGHT ? left : IN_FLIGHT, round, longest, buffers);
    }
    free(buffers);
}

// A window has a counter, and a slot for each distance.
struct slots {
    MPI_Win win;
    int64_t *words;
    int reach, rounds;
};

static inline struct slots slots_open(int reach)
{
    struct slots slots = {.reach = reach};
    CHECK_OK(MPI_Win_allocate(8 * (1 + (MPI_Aint)reach), 8, MPI_INFO_NULL, MPI_COMM_WORLD,
                              &slots.words, &slots.win));
    slots.words[0] = 0;
    CHECK_OK(MPI_Win_lock_all(0, slots.win));
    CHECK_OK(MPI_Win_sync(slots.win));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    return slots;
}

// Puts to each of the `reach` ranks above, and draws a ticket from its counter. Returns their sum.
static inline int64_t put_and_add(struct slots *slots)
{
    int64_t *values = test_alloc(16 * (size_t)slots->reach), *tickets = values + slots->reach;
    int64_t one = 1, sum = 0;
    for (int at = 0; at < slots->reach; at++) {
        int target = above(1 + at);
        values[at] = (int64_t)key_of(rank, target, slots->rounds);
        CHECK_OK(MPI_Put(&values[at], 1, MPI_INT64_T, target, 1 + at, 1, MPI_INT64_T, slots->win));
        CHECK_OK(MPI_Fetch_and_op(&one, &tickets[at], MPI_INT64_T, target, 0, MPI_SUM, slots->win));
    }
    CHECK_OK(MPI_Win_flush_all(slots->win));
    for (int at = 0; at < slots->reach; at++)
        sum += tickets[at];
    free(values);
    slots->rounds++;
    return sum;
}

// Each slot has its last put, and each ticket was drawn once.
static inline void slots_close(struct slots *slots, int64_t tickets)
{
    int64_t drawn = (int64_t)slots->rounds * slots->reach;
    CHECK_OK(MPI_Win_unlock_all(slots->win));
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(tickets, size * drawn * (drawn - 1) / 2);
    CHECK_OK(MPI_Win_fence(0, slots->win));
    CHECK_EQ(slots->words[0], drawn);
    for (int distance = 1; distance <= slots->reach; distance++)
        CHECK_EQ(slots->words[distance], (int64_t)key_of(below(distance), rank, slots->rounds - 1));
    CHECK_OK(MPI_Win_free(&slots->win));
}
