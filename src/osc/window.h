// A window as an object: its own memory, its epochs, and what its members' failures mean for it.
#pragma once

#include "core/attribute.h"
#include "core/comm.h"
#include "core/info.h"
#include "osc/attachments.h"
#include "shm/segment.h"
#include <stdatomic.h>

#define VB_LEASE_MARKS 64
#define VB_ANNOUNCEMENTS 32

// Flushes that only loads and stores went before make progress this seldom.
#define VB_MAPPED_POLL_PERIOD 256

// The fields of a rank that others count and wait on. See osc/lock.c, osc/dynamic.c and
// osc/lease.h.
enum vb_sync_field {
    VB_SYNC_TICKETS,
    VB_SYNC_RELEASES,
    VB_SYNC_GLOBAL_LOCK, // Only rank 0's is used.
    VB_SYNC_DETACHES,    // By targets whose attachments this rank had learnt.
    VB_SYNC_VERSION,     // This and the next are changed only by their owner's processor.
    VB_SYNC_LEASES_CLOSED,
    VB_SYNC_LEASE_MARKS,
    // The first of one for each rank, if osc/records.h keeps them here.
    VB_SYNC_RECORDS = VB_SYNC_LEASE_MARKS + VB_LEASE_MARKS,
};

// Each rank has one in each window, in shared memory if its neighbours can use it there.
struct vb_sync_block {
    // osc/accumulator.h. Each is 1 + a rank that is accumulating into this rank's memory, or 0.
    _Alignas(VB_CACHE_LINE) _Atomic int32_t accumulator;
    struct {
        _Alignas(VB_CACHE_LINE) _Atomic int32_t rank;
    } announcements[VB_ANNOUNCEMENTS];

    _Alignas(VB_CACHE_LINE) _Atomic uint32_t sleepers;
    _Atomic uint64_t waiting; // Bit r % 64: rank r may be asleep, waiting on one of the fields.
    _Atomic uint64_t fields[];
};

// A field is only ever reached in one way, since adapters and processors are not atomic against
// each other.
enum vb_sync_route { VB_SYNC_MAPPED, VB_SYNC_BY_NIC, VB_SYNC_BY_AM };

// Why a target may be accessed. The first two are for all targets at once.
enum vb_epoch {
    VB_EPOCH_FENCE = 1,
    VB_EPOCH_LOCK_ALL = 2,
    VB_EPOCH_START = 4,
    VB_EPOCH_SHARED = 8,
    VB_EPOCH_EXCLUSIVE = 16,
    VB_EPOCH_PASSIVE = VB_EPOCH_LOCK_ALL | VB_EPOCH_SHARED | VB_EPOCH_EXCLUSIVE,
};

// Orders that accumulates must keep, as in the hint accumulate_ordering.
enum vb_order { VB_RAR = 1, VB_RAW = 2, VB_WAR = 4, VB_WAW = 8 };

// Of the messages on a window's own communicator.
enum { VB_TAG_WIN_POST, VB_TAG_WIN_COMPLETE, VB_TAG_WIN_SIZE };

// This rank's view of osc/mode.h.
struct vb_win_mode {
    uint64_t number;     // Grows at each opening. Its lowest bit is the enum vb_win_mode_kind.
    uint64_t admissions; // How often the waiters here have become holders.
    int holders, waiters;
    int busy_children; // Those that have yet to report, while it closes.
    bool is_closing;
    uint8_t wanted;    // enum vb_win_mode_kind, by the waiters.
    uint8_t passed_up; // A bit for each enum vb_win_mode_step, in this mode.
};

// One side of a post-start-complete-wait epoch.
struct vb_pscw_group {
    bool open;
    bool failed; // The call that opened it did.
    int count;
    struct vb_pscw_partner {
        int rank;
        struct vb_request *signal; // A receive from it.
    } * partners;
};

// For the counters osc_mapped_bytes and osc_cpu_atomics.
struct vb_mapped_counts {
    uint64_t mapped_bytes, cpu_atomics;
};

struct vb_win {
    struct vb_object object;
    struct vb_errhandler *errhandler;
    int rank, size;
    _Atomic(struct vb_mapped_targets *) mapped_targets; // osc/target.h; NULL until threads need it.
    uint8_t epoch;                                      // enum vb_epoch
    _Atomic bool accessed;                              // Since the last fence.
    _Atomic bool has_failed; // A member has, or the window is unconfirmed.
    bool nic_atomics;        // Its 64-bit integers belong to the adapters at first.
    bool all_mapped;     // Loads and stores reach every rank, so no operation is ever under way.
    bool fault_tolerant; // Some member's job outlives a failure.
    bool unconfirmed;    // Other members may have failed to make it, so we touch none of them.
    bool is_large;       // It spans hosts, with too many ranks to keep anything for each.
    struct vb_rank_table targets; // osc/target.h: those used so far.

    struct vb_endpoint *endpoint;
    struct vb_comm *comm; // The window's own, for its collectives and its epochs' messages.
    struct vb_info *hints;
    unsigned ordering; // enum vb_order
    enum vb_sync_route sync_route;
    struct vb_descriptor_table *descriptors; // osc/target.h; or NULL.
    struct vb_target *newest_target;
    struct vb_id_table operation_ids; // Of those that expect replies.
    struct vb_handover *handover;     // osc/handover.h

    void *base;
    int64_t bytes, disp_unit;
    int flavor;
    int first_with_memory; // These three are of all ranks.
    int64_t least_size;
    bool has_one_unit;
    struct vb_attribute_value predefined[MPI_WIN_MODEL - MPI_WIN_BASE + 1];

    struct vb_mapped_counts counts; // Of accesses under its lock.
    int32_t until_poll;             // Flushes that may yet skip making progress.
    int32_t poll_period;            // What `until_poll` starts from: 1, unless `all_mapped`.
    _Atomic int locks;              // Targets that are locked one by one.
    int null_locks;                 // Locks on MPI_PROC_NULL.
    bool locking_all;               // A thread is within MPI_Win_lock_all or MPI_Win_unlock_all.
    bool holds_global;              // How the lock on all is held: see osc/lock.c.
    bool global_is_disabled;        // As far as we know.
    bool global_is_drained;
    bool global_is_lost; // We gave up waiting for that.
    bool freeing;        // Our last access has finished.
    // So have those of our descendants in osc/tree.h. We find that out only after a failure.
    bool subtree_is_freeing;
    struct vb_win_mode mode;
    struct vb_map records; // osc/records.h
    struct vb_pscw_group started, posted;

    struct vb_segment segment;  // Shared with this host's members; `base` is NULL if there is none.
    int neighbour_count;        // How many those are, or 0.
    int mapped_ranks;           // How many ranks' memory loads and stores can reach.
    struct vb_sync_block *sync; // Ours: in the segment, or else on the heap.
    struct vb_region *pinned, *pinned_sync;
    struct vb_attachments attached;
    struct vb_map attached_empty; // By address, how many attachments have no bytes.
    struct vb_exclusive_call destruction;
};

// By context. Peers can find a window from vb_win_new() until vb_win_destroy(), which hold all
// locks.
VB_EXTERN struct vb_map vb_windows;

// For a packet's handler, which holds only the lock of the endpoint that it came to. Or NULL.
static inline struct vb_win *vb_win_named_by(const struct vb_peer *from, uint64_t context)
{
    struct vb_win *win = vb_map_get(&vb_windows, vb_key(context));
    return win && win->endpoint == from->endpoint ? win : NULL;
}

static inline struct vb_peer *vb_win_peer(const struct vb_win *win, int rank)
{
    return vb_peer_on(win->endpoint->index, vb_comm_peer_id(win->comm, rank));
}

static inline void vb_win_note_access(struct vb_win *win)
{
    atomic_store_explicit(&win->accessed, true, memory_order_relaxed);
}

static inline bool vb_win_allocates(const struct vb_win *win)
{
    return win->flavor == MPI_WIN_FLAVOR_ALLOCATE || win->flavor == MPI_WIN_FLAVOR_SHARED;
}

static inline bool vb_win_has_sparse_records(const struct vb_win *win)
{
    return win->fault_tolerant && win->is_large;
}

static inline size_t vb_sync_field_count(const struct vb_win *win)
{
    return VB_SYNC_RECORDS + (size_t)(win->fault_tolerant && !win->is_large ? win->size : 0);
}

static inline size_t vb_sync_block_size(const struct vb_win *win)
{
    size_t fields = vb_sync_field_count(win) * sizeof(uint64_t);
    return vb_round_up(offsetof(struct vb_sync_block, fields) + fields, VB_CACHE_LINE);
}

struct vb_win *vb_win_new(struct vb_comm *parent, uint64_t context, int flavor);

// Requests hold references, and may outlive vb_win_free().
void vb_win_release(struct vb_win *win);

// As vb_attribute_get(), but for the predefined keys too.
int vb_win_attribute(struct vb_win *win, int key, struct vb_attribute_value **value);

// Registers exactly this memory for all remote access. NULL if it is empty, is not the host's or
// cannot be pinned.
struct vb_region *vb_win_pin(void *base, int64_t size);

// A member that has failed, or NULL.
struct vb_peer *vb_win_failed_member(const struct vb_win *win);

// MPIX_ERR_PROC_FAILED if a member has failed, or another rank says so; else MPI_SUCCESS.
int vb_win_failure(const struct vb_win *win);

// Revokes its communicator before it returns, for which it may let go of the locks.
void vb_win_revoke(struct vb_win *win, int error);

// Returns the class to report for `error`. If that is a failure, even of a link that only we use,
// all members hear of it, and the window's fences, starts and waits fail from then on.
int vb_win_propagate(struct vb_win *win, int error);

// osc/hints.c. Some hints count only while the window is being made.
void vb_win_take_hints(struct vb_win *win, const struct vb_info *info, bool creating);
bool vb_win_wants_nic_atomics(const struct vb_info *info);
int64_t vb_alignment_hint(const struct vb_info *info);

// osc/create.c, collective. `base` is for MPI_WIN_FLAVOR_CREATE; others' memory is (*made)->base.
int vb_win_create(int flavor, void *base, int64_t size, int64_t disp_unit,
                  const struct vb_info *info, struct vb_comm *comm, struct vb_win **made);

// osc/free.c. The first is collective over the living, and clears the pointer unless the result is
// MPI_ERR_RMA_SYNC or a callback's error. The second is its half that does not communicate.
int vb_win_free(struct vb_win **place);
void vb_win_destroy(struct vb_win *win);
