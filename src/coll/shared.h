// The segment of shared memory through which one host's ranks of a communicator run blocking
// collectives. Each word in it has one writer at a time.
//
// All its ranks count the same steps. In a step, a rank may post data in a slot of its own and read
// those of others. A slot is used again only once everybody has finished its earlier step.
#pragma once

#include "coll/active.h"
#include "coll/errors.h"
#include "coll/hosts.h"
#include "coll/pairwise.h"
#include "p2p/wait.h"
#include "shm/bypass.h"
#include "shm/segment.h"

#define VB_SLOT_BYTES (32 * VB_KIB)

// Up to this many ranks, each reads from all others. Beyond, data goes up and down a tree.
#define VB_FLAT_RANKS VB_PAIRWISE_MAX

// A slot's first line has its flag, and the data too if that is short.
struct vb_slot {
    _Atomic uint64_t step;
    int64_t total; // The size of the poster's whole message, for the readers to compare.
    union {
        char short_data[VB_CACHE_LINE - 16];
        uint32_t stamp; // Of a longer piece of a broadcast: see shm/bypass.h.
    };
    char data[VB_SLOT_BYTES];
};

// Arrival flags serve barriers and allreduces of one word, and count rounds of their own.
// Neighbours share a line: whoever comes second gets the other's value with the transfer that lets
// it write.
struct vb_arrival {
    _Alignas(VB_CACHE_LINE / 2) _Atomic uint64_t round;
    uint64_t values[2]; // By the round's parity, since a rank can be one round ahead.
};

// Twice a line apart, since processors fetch lines in pairs.
struct vb_shared_member {
    _Alignas(2 * VB_CACHE_LINE) _Atomic uint64_t finished_step;
    // The rest is written rarely: around a sleep, or a trial of shm/bypass.h.
    _Alignas(VB_CACHE_LINE) _Atomic uint32_t sleepers; // For one of this member's words.
    _Atomic uint8_t bypass_request;                    // For this member's broadcasts.
    _Atomic bool is_moving;                            // For statistics: see mpit/idle.h.
    // What this member sleeps for: a word's offset in the segment, or 0, and its value. Words take
    // every value that is waited for.
    _Atomic uint64_t offset, value;
};

// The slots follow it.
struct vb_shared_head {
    _Atomic int aborter; // 1 + the communicator's rank that left a collective unfinished, or 0.
    _Alignas(2 * VB_CACHE_LINE) struct vb_arrival arrivals[VB_FLAT_RANKS];
    struct vb_shared_member members[];
};

struct vb_shared_coll {
    int rank, size;       // Among the host's ranks. The size is 0 unless the segment is open.
    int error;            // Once set, every call fails.
    uint64_t round, step; // The last that we finished.
    uint64_t arrived;     // The last round that our flag shows, kept apart from its contended line.
    uint64_t slots_each;  // A power of two.
    uint64_t all_finished; // A step that everybody is known to have finished.

    struct vb_shared_head *head;
    struct vb_shared_member *own;
    struct vb_slot *slots;
    struct vb_bypass bypass; // For the broadcasts of one root.

    struct vb_algorithm_uses *uses; // Its endpoint's.
    const struct vb_hosts *hosts;
    struct vb_segment segment;
    struct vb_active_coll active; // With the communicator.
};

// For a rank that cannot keep in step: ends the others' waits, now and for ever. Returns `error`.
VB_COLD int vb_shared_abort(struct vb_shared_coll *shared, int error);

// The error for a segment that is not usable.
VB_COLD int vb_shared_error(const struct vb_shared_coll *shared);

// Wakes those who sleep for that value of the word; or all who sleep, if `word` is NULL.
VB_COLD void vb_shared_wake(const struct vb_shared_coll *shared, const _Atomic uint64_t *word,
                            uint64_t value);
bool vb_shared_wait(struct vb_shared_coll *shared, int member, const _Atomic uint64_t *word,
                    uint64_t value);
bool vb_shared_wait_for_room(struct vb_shared_coll *shared, uint64_t step);

static inline bool vb_shared_is_usable(const struct vb_shared_coll *shared)
{
    return vb_likely(!shared->error && !shared->active.comm->revoked);
}

static inline int vb_shared_comm_rank(const struct vb_shared_coll *shared, int member)
{
    return vb_local_member(shared->hosts, member);
}

static inline struct vb_peer *vb_shared_peer(const struct vb_shared_coll *shared, int member)
{
    const struct vb_comm *comm = shared->active.comm;
    return vb_peer_on(comm->endpoint->index,
                      vb_comm_peer_id(comm, vb_shared_comm_rank(shared, member)));
}

static inline void vb_shared_store(const struct vb_shared_coll *shared, _Atomic uint64_t *word,
                                   uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (vb_unlikely(atomic_load_explicit(&shared->own->sleepers, memory_order_relaxed)))
        vb_shared_wake(shared, word, value);
}

// Whether the word reaches the value within so many spins.
static inline bool vb_word_reaches(const _Atomic uint64_t *word, uint64_t value, int spins)
{
    for (; atomic_load_explicit(word, memory_order_acquire) < value; vb_cpu_relax())
        if (spins-- == 0)
            return false;
    return true;
}

// Nothing else makes progress during the first spins, so they are only this part of a wait's.
#define VB_FIRST_SPINS (vb_spin_limit >> 3)

// Waits for a member's word to reach the value. False after an abort or, if it `only_spins` as the
// short ways do, once the first spins are over.
static inline bool vb_shared_await(struct vb_shared_coll *shared, int member,
                                   const _Atomic uint64_t *word, uint64_t value, bool only_spins)
{
    return vb_word_reaches(word, value, VB_FIRST_SPINS) ||
           (!only_spins && vb_shared_wait(shared, member, word, value));
}

// A barrier or, with a kernel, an allreduce of `count` elements that fill `bytes` of a word in the
// host's memory. After false from `only_spins`, a second call takes up the same round.
static VB_ALWAYS_INLINE bool vb_shared_arrive(struct vb_shared_coll *shared, vb_kernel *kernel,
                                              const void *own, void *result, int64_t count,
                                              size_t bytes, bool only_spins)
{
    uint64_t round = shared->round + 1, subtotals[VB_FLAT_RANKS / 2];
    struct vb_arrival *arrivals = shared->head->arrivals, *ours = &arrivals[shared->rank];
    if (shared->arrived != round) {
        if (vb_likely(bytes == sizeof(uint64_t)))
            memcpy(&ours->values[round % 2], own, sizeof(uint64_t));
        else if (bytes)
            memcpy(&ours->values[round % 2], own, bytes);
        vb_shared_store(shared, &ours->round, shared->arrived = round);
    }
    // A value is taken as soon as its flag shows, before a neighbour takes the line back.
    const char *operands[VB_FLAT_RANKS];
    uint64_t values[VB_FLAT_RANKS];
    int size = shared->size;
    operands[shared->rank] = own;
    for (int member = 0; member < size; member++) {
        if (member == shared->rank)
            continue;
        if (vb_unlikely(
                !vb_shared_await(shared, member, &arrivals[member].round, round, only_spins)))
            return false;
        values[member] = arrivals[member].values[round % 2];
        operands[member] = (const char *)&values[member];
    }
    shared->round = round;
    if (kernel)
        vb_combine_chunks(kernel, operands, size, count, (char *)subtotals, sizeof *subtotals,
                          result);
    return true;
}

static inline struct vb_slot *vb_shared_slot(const struct vb_shared_coll *shared, int member,
                                             uint64_t step)
{
    // Neighbours trade slots on each lap, so that each writes to lines that it has just read.
    uint64_t each = shared->slots_each, trade = (member | 1) < shared->size ? each : 0;
    return &shared->slots[(member * each) ^ (step & (trade + each - 1))];
}

static inline char *vb_slot_data(struct vb_slot *slot, int64_t bytes)
{
    return bytes <= (int64_t)sizeof slot->short_data ? slot->short_data : slot->data;
}

static inline bool vb_shared_has_room(const struct vb_shared_coll *shared, uint64_t step)
{
    return step <= shared->all_finished + shared->slots_each;
}

// Where to write our `bytes` for that step, or NULL after an abort.
static inline char *vb_shared_claim(struct vb_shared_coll *shared, uint64_t step, int64_t bytes)
{
    if (!vb_shared_has_room(shared, step) && !vb_shared_wait_for_room(shared, step))
        return NULL;
    return vb_slot_data(vb_shared_slot(shared, shared->rank, step), bytes);
}

static inline void vb_shared_post(const struct vb_shared_coll *shared, uint64_t step, int64_t total)
{
    struct vb_slot *slot = vb_shared_slot(shared, shared->rank, step);
    slot->total = total;
    vb_shared_store(shared, &slot->step, step);
}

// A member's slot of the next step, once it is posted; or NULL, as vb_shared_await() is false.
static inline struct vb_slot *vb_shared_await_slot(struct vb_shared_coll *shared, int member,
                                                   bool only_spins)
{
    uint64_t step = shared->step + 1;
    struct vb_slot *slot = vb_shared_slot(shared, member, step);
    return vb_shared_await(shared, member, &slot->step, step, only_spins) ? slot : NULL;
}

// Its `bytes` of data, which must be part of a message of `total` bytes; NULL after an abort.
static inline const char *vb_shared_read(struct vb_shared_coll *shared, int member, int64_t bytes,
                                         int64_t total)
{
    struct vb_slot *slot = vb_shared_await_slot(shared, member, false);
    if (vb_likely(slot && slot->total == total))
        return vb_slot_data(slot, bytes);
    if (slot)
        vb_shared_abort(
            shared, vb_coll_size_differs(vb_shared_comm_rank(shared, member), slot->total, total));
    return NULL;
}

// We have read all that we need of the next step.
static inline void vb_shared_finish_step(struct vb_shared_coll *shared)
{
    vb_shared_store(shared, &shared->own->finished_step, ++shared->step);
}

// The same in a call that moves `bytes`. After a small one the next is likely to be as small, so
// this takes the lines for its data from their last readers, while the caller works.
static inline void vb_shared_finish_call(struct vb_shared_coll *shared, int64_t bytes)
{
    vb_shared_finish_step(shared);
    if (bytes > 2 * VB_KIB || !vb_shared_has_room(shared, shared->step + 1))
        return;
    const char *next = vb_slot_data(vb_shared_slot(shared, shared->rank, shared->step + 1), bytes);
    for (int64_t at = 0; at < bytes; at += VB_CACHE_LINE)
        vb_prefetch_to_write(next + at);
}

// The same where we have read from everybody, none of whom posts more than a step ahead.
static inline void vb_shared_finish_exchange(struct vb_shared_coll *shared, int64_t bytes)
{
    shared->all_finished = shared->step - (shared->step > 0);
    vb_shared_finish_call(shared, bytes);
}
