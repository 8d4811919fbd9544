// The segment of shared memory through which one host's ranks of a communicator run blocking
// collectives. Each word in it has one writer at a time.
//
// All its ranks count the same steps. In a step, a rank may post data in a slot of its own and read
// those of others. A slot is used again only once everybody has finished its earlier step.
#pragma once

#include "coll/active.h"
#include "coll/hosts.h"
#include "core/comm.h"
#include "p2p/wait.h"
#include "shm/segment.h"

#define VB_SLOT_BYTES (32 * VB_KIB)

// A slot's first line has its flag, and the data too if that is short.
struct vb_slot {
    _Atomic uint64_t step;
    int64_t total; // The size of the poster's whole message, for the readers to compare.
    char short_data[VB_CACHE_LINE - 16];
    char data[VB_SLOT_BYTES];
};

// Arrival flags serve barriers and allreduces of one word, and count rounds of their own. Two ranks
// share a line: whoever comes second gets the other's value with the same transfer that lets it
// write.
struct vb_arrival {
    _Alignas(VB_CACHE_LINE / 2) _Atomic uint64_t round;
    uint64_t values[2]; // By the round's parity, since a rank can be one round ahead.
};

// Twice a line apart, since processors fetch lines in pairs.
struct vb_mark {
    _Alignas(2 * VB_CACHE_LINE) _Atomic uint64_t finished_step;
};

// Written only around a sleep.
struct vb_shared_sleep {
    _Atomic uint32_t sleepers; // How many sleep for one of this member's words.
    // What this member sleeps for: a word's offset in the segment, or 0, and its value. Words take
    // every value that is waited for.
    _Atomic uint64_t offset, value;
};

struct vb_shared_head {
    _Atomic int aborter; // 1 + the communicator's rank that left a collective unfinished, or 0.
    struct vb_shared_sleep sleeps[];
};

struct vb_shared_coll {
    int rank, size; // Among the host's ranks. The size is 0 unless the segment is open.
    int error;      // Once set, every call fails.
    uint64_t round, step;
    uint64_t slots_each;   // A power of two.
    uint64_t all_finished; // A step that everybody is known to have finished.

    const _Atomic uint32_t *sleepers; // For our words.
    struct vb_shared_head *head;
    struct vb_arrival *arrivals;
    struct vb_mark *marks;
    struct vb_slot *slots;

    struct vb_comm *comm;
    const int *ranks; // Their ranks in `comm`; NULL if those are the same.
    struct vb_segment segment;
    struct vb_active_coll active;
};

// Collective over the host's ranks, by messages. It opens on all of them or, where
// one lacks the budget or the memory, on none. `hosts` is NULL if the communicator is on one host.
void vb_shared_open(struct vb_shared_coll *shared, struct vb_comm *comm,
                    const struct vb_hosts *hosts);
void vb_shared_close(struct vb_shared_coll *shared);

// For a rank that cannot keep in step: ends the others' waits, now and for ever. Returns `error`.
VB_COLD int vb_shared_abort(struct vb_shared_coll *shared, int error);

// The error for a segment that is aborted, or whose communicator is revoked.
VB_COLD int vb_shared_error(struct vb_shared_coll *shared);

VB_COLD void vb_shared_wake(const struct vb_shared_coll *shared, const _Atomic uint64_t *word,
                            uint64_t value);
bool vb_shared_wait(struct vb_shared_coll *shared, int member, const _Atomic uint64_t *word,
                    uint64_t value);
bool vb_shared_wait_for_room(struct vb_shared_coll *shared, uint64_t step);

static inline bool vb_shared_is_usable(const struct vb_shared_coll *shared)
{
    return vb_likely(!shared->error && !shared->comm->revoked);
}

static inline int vb_shared_comm_rank(const struct vb_shared_coll *shared, int member)
{
    return shared->ranks ? shared->ranks[member] : member;
}

static inline bool vb_word_reached(const _Atomic uint64_t *word, uint64_t value)
{
    return atomic_load_explicit(word, memory_order_acquire) >= value;
}

static inline void vb_shared_store(const struct vb_shared_coll *shared, _Atomic uint64_t *word,
                                   uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (vb_unlikely(atomic_load_explicit(shared->sleepers, memory_order_relaxed)))
        vb_shared_wake(shared, word, value);
}

// Waits for a member's word to reach the value. After false, it is aborted.
static inline bool vb_shared_await(struct vb_shared_coll *shared, int member,
                                   const _Atomic uint64_t *word, uint64_t value)
{
    return vb_word_reached(word, value) || vb_shared_wait(shared, member, word, value);
}

static inline struct vb_slot *vb_shared_slot(const struct vb_shared_coll *shared, int member,
                                             uint64_t step)
{
    // A pair trades slots on each lap, so that each writes to lines that it has just read.
    uint64_t each = shared->slots_each, trade = shared->size == 2 ? each : 0;
    return &shared->slots[(member * each) ^ (step & (trade + each - 1))];
}

static inline char *vb_slot_data(struct vb_slot *slot, int64_t bytes)
{
    return bytes <= (int64_t)sizeof slot->short_data ? slot->short_data : slot->data;
}

// Where to write our `bytes` for that step, or NULL after an abort.
static inline char *vb_shared_claim(struct vb_shared_coll *shared, uint64_t step, int64_t bytes)
{
    if (step > shared->all_finished + shared->slots_each && !vb_shared_wait_for_room(shared, step))
        return NULL;
    return vb_slot_data(vb_shared_slot(shared, shared->rank, step), bytes);
}

static inline void vb_shared_post(const struct vb_shared_coll *shared, uint64_t step, int64_t total)
{
    struct vb_slot *slot = vb_shared_slot(shared, shared->rank, step);
    slot->total = total;
    vb_shared_store(shared, &slot->step, step);
}

// A member's slot, once it is posted, or NULL after an abort.
static inline struct vb_slot *vb_shared_await_slot(struct vb_shared_coll *shared, int member,
                                                   uint64_t step)
{
    struct vb_slot *slot = vb_shared_slot(shared, member, step);
    return vb_shared_await(shared, member, &slot->step, step) ? slot : NULL;
}

VB_COLD void vb_shared_abort_on_size(struct vb_shared_coll *shared, int member, int64_t theirs,
                                     int64_t ours);

// Its `bytes` of data, which must be part of a message of `total` bytes; NULL after an abort.
static inline const char *vb_shared_read(struct vb_shared_coll *shared, int member, uint64_t step,
                                         int64_t bytes, int64_t total)
{
    struct vb_slot *slot = vb_shared_await_slot(shared, member, step);
    if (vb_likely(slot && slot->total == total))
        return vb_slot_data(slot, bytes);
    if (slot)
        vb_shared_abort_on_size(shared, member, slot->total, total);
    return NULL;
}

// We have read all that we need of the next step.
static inline void vb_shared_finish_step(struct vb_shared_coll *shared)
{
    vb_shared_store(shared, &shared->marks[shared->rank].finished_step, ++shared->step);
}

// The same for a step in which we read from everybody, none of whom posts more than a step
// ahead. The next call is likely to be as small, so this fetches its lines while the caller works.
static inline void vb_shared_finish_exchange(struct vb_shared_coll *shared, int64_t bytes)
{
    shared->all_finished = shared->step - (shared->step > 0);
    vb_shared_finish_step(shared);
    if (bytes > 4 * VB_KIB)
        return;
    struct vb_slot *next = vb_shared_slot(shared, shared->rank, shared->step + 1);
    const char *end = vb_slot_data(next, bytes) + bytes;
    for (const char *line = (const char *)next; line < end; line += VB_CACHE_LINE)
        vb_prefetch_to_write(line);
}
