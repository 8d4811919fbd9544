// A board is the shared memory through which one host's ranks of a communicator run blocking
// collectives. Each word in it has one writer at a time.
//
// All its ranks count the same steps. In a step, a rank may post data in a slot of its own and read
// those of others. A slot is used again only once everybody has finished its earlier step.
#pragma once

#include "coll/attendance.h"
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

// Cells serve barriers and allreduces of one word, and count rounds of their own. Two ranks share a
// line: whoever comes second gets the other's value with the same transfer that lets it write.
struct vb_cell {
    _Alignas(VB_CACHE_LINE / 2) _Atomic uint64_t round;
    uint64_t values[2]; // By the round's parity, since a rank can be one round ahead.
};

// Twice a line apart, since processors fetch lines in pairs.
struct vb_mark {
    _Alignas(2 * VB_CACHE_LINE) _Atomic uint64_t finished_step;
};

// Written only around a sleep.
struct vb_sleep {
    _Atomic uint32_t sleepers; // How many sleep for one of this member's words.
    // What this member sleeps for: a word's offset in the board, or 0, and its value. Words take
    // every value that is waited for.
    _Atomic uint64_t offset, value;
};

struct vb_board_head {
    _Atomic int breaker; // 1 + the communicator's rank that left a collective unfinished, or 0.
    struct vb_sleep sleeps[];
};

struct vb_board {
    int rank, size; // Among the host's ranks. The size is 0 unless the board is open.
    int error;      // Once set, every call fails.
    uint64_t round, step;
    uint64_t slots_each;   // A power of two.
    uint64_t all_finished; // A step that everybody is known to have finished.

    const _Atomic uint32_t *sleepers; // For our words.
    struct vb_board_head *head;
    struct vb_cell *cells;
    struct vb_mark *marks;
    struct vb_slot *slots;

    struct vb_comm *comm;
    const int *ranks; // Their ranks in `comm`; NULL if those are the same.
    struct vb_segment region;
    struct vb_attendance attendance;
};

// Collective over the host's ranks, by messages. It opens on all of them or, where
// one lacks the budget or the memory, on none. `hosts` is NULL if the communicator is on one host.
void vb_board_open(struct vb_board *board, struct vb_comm *comm, const struct vb_hosts *hosts);
void vb_board_close(struct vb_board *board);

// For a rank that cannot keep in step: ends the others' waits, now and for ever. Returns `error`.
VB_COLD int vb_board_break(struct vb_board *board, int error);

// The error for a board that is broken, or whose communicator is revoked.
VB_COLD int vb_board_refusal(struct vb_board *board);

VB_COLD void vb_board_wake(const struct vb_board *board, const _Atomic uint64_t *word,
                           uint64_t value);
bool vb_board_wait(struct vb_board *board, int member, const _Atomic uint64_t *word,
                   uint64_t value);
bool vb_board_wait_for_room(struct vb_board *board, uint64_t step);

static inline bool vb_board_is_usable(const struct vb_board *board)
{
    return vb_likely(!board->error && !board->comm->revoked);
}

static inline int vb_board_comm_rank(const struct vb_board *board, int member)
{
    return board->ranks ? board->ranks[member] : member;
}

static inline bool vb_word_reached(const _Atomic uint64_t *word, uint64_t value)
{
    return atomic_load_explicit(word, memory_order_acquire) >= value;
}

static inline void vb_board_store(const struct vb_board *board, _Atomic uint64_t *word,
                                  uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (vb_unlikely(atomic_load_explicit(board->sleepers, memory_order_relaxed)))
        vb_board_wake(board, word, value);
}

// Waits for a member's word to reach the value. After false, the board is broken.
static inline bool vb_board_await(struct vb_board *board, int member, const _Atomic uint64_t *word,
                                  uint64_t value)
{
    return vb_word_reached(word, value) || vb_board_wait(board, member, word, value);
}

static inline struct vb_slot *vb_board_slot(const struct vb_board *board, int member, uint64_t step)
{
    // A pair trades slots on each lap, so that each writes to lines that it has just read.
    uint64_t each = board->slots_each, trade = board->size == 2 ? each : 0;
    return &board->slots[(member * each) ^ (step & (trade + each - 1))];
}

static inline char *vb_slot_data(struct vb_slot *slot, int64_t bytes)
{
    return bytes <= (int64_t)sizeof slot->short_data ? slot->short_data : slot->data;
}

// Where to write our `bytes` for that step, or NULL if the board broke.
static inline char *vb_board_claim(struct vb_board *board, uint64_t step, int64_t bytes)
{
    if (step > board->all_finished + board->slots_each && !vb_board_wait_for_room(board, step))
        return NULL;
    return vb_slot_data(vb_board_slot(board, board->rank, step), bytes);
}

static inline void vb_board_post(const struct vb_board *board, uint64_t step, int64_t total)
{
    struct vb_slot *slot = vb_board_slot(board, board->rank, step);
    slot->total = total;
    vb_board_store(board, &slot->step, step);
}

// A member's slot, once it is posted, or NULL if the board broke.
static inline struct vb_slot *vb_board_await_slot(struct vb_board *board, int member, uint64_t step)
{
    struct vb_slot *slot = vb_board_slot(board, member, step);
    return vb_board_await(board, member, &slot->step, step) ? slot : NULL;
}

VB_COLD void vb_board_break_on_size(struct vb_board *board, int member, int64_t theirs,
                                    int64_t ours);

// Its `bytes` of data, which must be part of a message of `total` bytes; NULL if the board broke.
static inline const char *vb_board_read(struct vb_board *board, int member, uint64_t step,
                                        int64_t bytes, int64_t total)
{
    struct vb_slot *slot = vb_board_await_slot(board, member, step);
    if (vb_likely(slot && slot->total == total))
        return vb_slot_data(slot, bytes);
    if (slot)
        vb_board_break_on_size(board, member, slot->total, total);
    return NULL;
}

// We have read all that we need of the next step.
static inline void vb_board_finish_step(struct vb_board *board)
{
    vb_board_store(board, &board->marks[board->rank].finished_step, ++board->step);
}

// The same for a step in which we read from everybody, none of whom posts more than a step
// ahead. The next call is likely to be as small, so this fetches its lines while the caller works.
static inline void vb_board_finish_exchange(struct vb_board *board, int64_t bytes)
{
    board->all_finished = board->step - (board->step > 0);
    vb_board_finish_step(board);
    if (bytes > 4 * VB_KIB)
        return;
    struct vb_slot *next = vb_board_slot(board, board->rank, board->step + 1);
    const char *end = vb_slot_data(next, bytes) + bytes;
    for (const char *line = (const char *)next; line < end; line += VB_CACHE_LINE)
        vb_prefetch_to_write(line);
}
