// Two processes that pass words and pieces through shared memory, with no matching and no checks.
#pragma once

#include "pair.h"
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define RING (2 * MIB) // Larger than a core's own cache, which is faster.
#define PIECE (16 * KIB)
#define LONG_PIECE (64 * KIB)
#define SLOTS 4096

// The ways to pass a piece: in the ring's next bytes; the same by non-temporal stores; or in the
// piece that its writer has read last. Some rows also try cross-memory attach.
enum { IN_TURN, PAST_CACHE, REUSING, BY_CMA };

// Each message or piece has a line of its own, with its number and room for a word.
struct slot {
    _Alignas(64) _Atomic uint64_t number;
    uint64_t word;
};

struct queue {
    struct slot slots[SLOTS];
    _Alignas(128) _Atomic uint64_t consumed;
    _Alignas(128) _Atomic uint64_t crossing_word;
    _Alignas(4096) char ring[RING];
    char reusable[LARGEST / PIECE * LONG_PIECE];
};

static struct queue *out, *in;
static uint64_t sent, received, written, taken;
static pid_t other;

static inline void post(uint64_t word)
{
    struct slot *slot = &out->slots[++sent % SLOTS];
    slot->word = word;
    atomic_store_explicit(&slot->number, sent, memory_order_release);
}

static inline uint64_t await(void)
{
    struct slot *slot = &in->slots[++received % SLOTS];
    while (atomic_load_explicit(&slot->number, memory_order_acquire) != received)
        continue;
    return slot->word;
}

static inline void check(bool holds)
{
    if (holds)
        return;
    fprintf(stderr, "bare: wrong data\n");
    kill(other, SIGTERM);
    exit(1);
}

static char *reusable[2 * LARGEST / PIECE], *piece; // A stack of ours; the one in hand.
static int reusable_count;

static inline void open_queues(struct queue *queues)
{
    out = &queues[rank];
    in = &queues[!rank];
    for (long at = 0; at < LARGEST; at += PIECE)
        reusable[reusable_count++] = out->reusable + at / PIECE * LONG_PIECE;
}

static inline long piece_for(long bytes)
{
    return bytes < PIECE            ? bytes
           : bytes < 4 * PIECE      ? PIECE
           : bytes < 4 * LONG_PIECE ? bytes / 4
                                    : LONG_PIECE;
}

// `bytes` is a power of two, at most LONG_PIECE. Both processes have the queues at the same
// address.
static inline void *start_piece(long bytes)
{
    if (way == REUSING)
        return piece = reusable[--reusable_count];
    written = (written + bytes - 1) / bytes * bytes;
    while (written + bytes > atomic_load(&out->consumed) + RING)
        continue;
    return out->ring + written % RING;
}

static inline void post_piece(long bytes)
{
    post(way == REUSING ? (uintptr_t)piece : (written += bytes));
}

static inline const void *await_piece(long bytes)
{
    if (way == REUSING)
        return reusable[reusable_count++] = (char *)(uintptr_t)await();
    taken = await();
    return in->ring + (taken - bytes) % RING;
}

static inline void end_piece(void)
{
    static uint64_t reported;
    if (taken - reported >= RING / 8)
        atomic_store_explicit(&in->consumed, reported = taken, memory_order_release);
}
