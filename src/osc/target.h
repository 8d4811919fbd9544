// What an origin keeps for a rank of a window, from its first use on.
//
// A neighbour's descriptor is in the host's segment. A small window that spans hosts has a table of
// all. In a large one the origin asks the target: see osc/describe.h.
#pragma once

#include "dt/type.h"
#include "osc/window.h"
#include "transport/rdma.h"

// How to reach a rank's memory. It holds no pointers and no padding.
struct vb_win_descriptor {
    int64_t size, disp_unit;
    uint64_t address, sync_address; // In its own process.
    struct vb_rdma_key key, sync_key;
    bool is_host_memory;
    bool pinned; // `key` is valid.
    // Until then it has only a size and a unit, by which an access within bounds is surely so.
    bool is_complete;
    uint8_t unused[5];
};

// A host's segment starts with these, in order of rank. The sync blocks follow, and then the parts.
struct vb_win_neighbour {
    int rank;
    int64_t offset; // Of its part, in a window that allocates.
    struct vb_win_descriptor descriptor;
};

static inline struct vb_win_neighbour *vb_win_neighbours(const struct vb_win *win)
{
    return win->segment.base;
}

static inline int64_t vb_sync_block_offset(const struct vb_win *win, int index)
{
    size_t head = win->neighbour_count * sizeof(struct vb_win_neighbour);
    return (int64_t)(vb_round_up(head, VB_CACHE_LINE) + index * vb_sync_block_size(win));
}

static inline struct vb_sync_block *vb_sync_block_at(const struct vb_win *win, int index)
{
    return (void *)vb_displace(win->segment.base, vb_sync_block_offset(win, index));
}

// Our right to the atomics of a target's adapter. It only moves down this list.
enum vb_lease {
    VB_LEASE_UNTRIED,
    VB_LEASE_HELD,
    VB_LEASE_ENDED, // Others may still hold theirs.
    VB_LEASE_NONE,  // Its 64-bit integers take the route of any other element.
};

struct vb_target {
    char *mapped;               // Its memory, if loads and stores reach it.
    struct vb_sync_block *sync; // Likewise.
    uint8_t epoch;              // enum vb_epoch
    bool locking;               // A thread is taking or giving up its lock.
    bool holds_ticket;          // Its lock was really taken, not just asserted to be free.
    bool lock_is_lost;          // We gave up waiting for it.
    bool holds_mode;            // Its lock counts among the holders of osc/mode.h.
    bool is_described;          // Its descriptor is complete, and the short way has its part.
    _Atomic uint8_t lease;      // enum vb_lease
    int rank;
    struct vb_win_descriptor descriptor;
    uint64_t question; // The serial of the operation that asked for that, or 0.
    struct vb_win *win;
    struct vb_peer *peer;
    struct vb_target *older;

    // For osc/operation.h: what is under way to it.
    struct vb_list operations; // Unfinished ones, oldest first.
    uint64_t serials;          // How many there have been.
    int64_t unacknowledged;    // Bytes of active messages and replies since the last ACK.
    int64_t staged;            // Bytes that its operations hold in packed copies.
    bool written;              // By RDMA, since the last flush.
    bool overtakable;          // A fence left writes unflushed, which another rail could overtake.
    bool unanswered;           // The last active message asked for no reply.
    bool refused;              // It refused an active message, and no call has reported that yet.

    // For the short way, which makes no operations.
    struct vb_rdma_shortcut shortcut;
    uint64_t leased_fetches; // How many of its fetches there had been when the lease ended.
    int64_t short_rdma_max;  // The most bytes that it puts or gets by RDMA. It may be 0.

    // For osc/lock.c: the least that its count of releases can be, and since when we know that.
    uint64_t releases;
    int64_t releases_time;
    int lone_locks; // Tickets in a row that this was enough to serve.

    // For osc/atomics.h: the range and the kinds of the atomics that may be unfinished.
    struct vb_atomics_under_way {
        uint64_t first, last;
        bool reads, writes;
    } atomics;

    // For osc/dynamic.c: the attachments that we know it had at that version.
    struct vb_attachments attached;
    uint64_t version;
    uint64_t detaches_seen; // Our VB_SYNC_DETACHES, from before that version was last read.
    bool has_learnt;        // It has asked about one of ours since we last told it of a detach.
    uint64_t notice;        // The serial of the operation that did so.
};

struct vb_win_descriptor vb_win_own_descriptor(const struct vb_win *win);

// `all` has one for each rank.
void vb_win_keep_descriptors(struct vb_win *win, const struct vb_win_descriptor *all);

// As much of it as is known without asking.
struct vb_win_descriptor vb_win_descriptor_of(const struct vb_win *win, int rank);

// Where loads and stores reach that rank's memory, or NULL.
char *vb_win_mapping(const struct vb_win *win, int rank);

// Once it is complete.
void vb_target_use_descriptor(struct vb_target *target);

VB_COLD struct vb_target *vb_target_make(struct vb_win *win, int rank);

// The pointer is good as long as the window.
static inline struct vb_target *vb_target_of(struct vb_win *win, int rank)
{
    struct vb_target *target = vb_rank_table_get(&win->targets, rank);
    return vb_likely(target) ? target : vb_target_make(win, rank);
}

// The mapped targets once more, for threads that hold no lock. It has room for all, so it never
// moves.
struct vb_mapped_targets {
    uint32_t mask;
    _Atomic(struct vb_target *) slots[];
};

// Makes that table, unless the window has it.
void vb_win_index_mapped(struct vb_win *win);

// NULL if it is not in the table. `at` is then the slot that it would get.
static inline struct vb_target *vb_mapped_find(const struct vb_mapped_targets *table, int rank,
                                               uint32_t *at)
{
    for (*at = (uint32_t)rank * 0x9e3779b97f4a7c15 >> 32;; ++*at) {
        struct vb_target *target = table->slots[ *at &= table->mask];
        if (vb_likely(!target || target->rank == rank))
            return target;
    }
}

// NULL if we have not used that peer, or it is no member.
static inline struct vb_target *vb_target_if_used(const struct vb_win *win,
                                                  const struct vb_peer *peer)
{
    int rank = vb_group_rank_of(win->comm->group, peer->id);
    return rank == MPI_UNDEFINED ? NULL : vb_rank_table_get(&win->targets, rank);
}

// The bounds check of a window with `size` bytes: whether it has `span`, counted from `offset`.
static inline bool vb_win_holds(int64_t size, int64_t offset, struct vb_span span)
{
    return !__builtin_add_overflow(offset, span.offset, &offset) && offset >= 0 &&
           span.bytes <= size - offset;
}

// Turns a displacement into bytes. False if `span`, counted from there, is out of bounds.
static inline bool vb_target_locate(const struct vb_target *target, int64_t displacement,
                                    struct vb_span span, int64_t *offset)
{
    return !__builtin_mul_overflow(displacement, target->descriptor.disp_unit, offset) &&
           vb_win_holds(target->descriptor.size, *offset, span);
}
