// Windows: what each member knows of the others' memory, and of its own epochs.
#pragma once

#include "core/attribute.h"
#include "core/comm.h"
#include "core/info.h"
#include "osc/attachments.h"
#include "shm/segment.h"
#include "transport/peer.h"
#include "transport/region.h"
#include <stdatomic.h>

// The words of a rank that others count and wait on. See osc/lock.c and osc/dynamic.c.
enum vb_sync_field {
    VB_SYNC_TICKETS,
    VB_SYNC_RELEASES,
    VB_SYNC_GLOBAL_LOCK, // Only rank 0's is used.
    VB_SYNC_VERSION,     // Changed only by its owner's processor.
    VB_SYNC_RECORDS,     // The first of one for each rank, in a fault-tolerant window.
};

// Each rank has one in each window, in shared memory if its neighbours can use it there.
struct vb_sync_block {
    // 1 + the rank that is accumulating into this rank's memory with a processor, or 0.
    _Alignas(VB_CACHE_LINE) _Atomic int32_t accumulator;

    _Alignas(VB_CACHE_LINE) _Atomic uint32_t sleepers;
    _Atomic uint64_t waiting; // Bit r % 64: rank r may be asleep, waiting on one of the words.
    _Atomic uint64_t fields[];
};

// A word is only ever reached in one way, since adapters and processors are not atomic against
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

// What a rank tells all others when the window is made. It holds no pointers.
struct vb_win_descriptor {
    uint64_t address, sync_address;
    struct vb_rdma_key key, sync_key;
    uint64_t network;       // As vb_rdma_network().
    int64_t segment_offset; // Where its memory lies in its host's segment, if the window has one.
    bool pinned;            // `key` is valid.
    bool has_atomics;       // And `sync_key` is valid.
    bool wants_nic_atomics;
    int error;
};

struct vb_target {
    char *mapped; // Its memory, if loads and stores reach it.
    int64_t size, disp_unit;
    struct vb_sync_block *sync; // If loads and stores reach it.
    struct vb_pending *pending; // osc/operation.h; NULL until something is sent to it.
    uint8_t epoch;              // enum vb_epoch
    bool locking;               // A thread is taking or giving up its lock.
    bool holds_ticket;          // Its lock was really taken, not just asserted to be free.
    bool lock_is_lost;          // We gave up waiting for it.
};

// Orders that accumulates must keep, as in the hint accumulate_ordering.
enum vb_order { VB_RAR = 1, VB_RAW = 2, VB_WAR = 4, VB_WAW = 8 };

// One side of a post-start-complete-wait epoch.
struct vb_pscw_group {
    bool open;
    bool failed; // The call that opened it did.
    int count;
    int *ranks;
    struct vb_request **signals; // A receive from each.
};

struct vb_win {
    struct vb_object object;
    struct vb_errhandler *errhandler;
    int rank, size;
    struct vb_target *targets;
    uint8_t epoch;       // enum vb_epoch
    bool accessed;       // Since the last fence.
    bool nic_atomics;    // Aligned 64-bit integers in pinned memory belong to the adapters.
    int32_t until_poll;  // Flushes that may yet skip making progress.
    int32_t poll_period; // What `until_poll` starts from.
    bool fault_tolerant; // Some member's job outlives a failure.
    bool unconfirmed;    // Other members may have failed to make it, so we touch none of them.

    struct vb_comm *comm; // The window's own, for its collectives and its epochs' messages.
    char *name;           // Or NULL.
    struct vb_info *hints;
    unsigned ordering; // enum vb_order
    enum vb_sync_route sync_route;
    struct vb_win_descriptor *descriptors;

    void *base;
    int64_t bytes;
    int flavor;
    struct vb_attribute_value predefined[MPI_WIN_MODEL - MPI_WIN_BASE + 1];

    int locks;               // Targets that are locked one by one.
    int null_locks;          // Locks on MPI_PROC_NULL.
    bool locking_all;        // A thread is within MPI_Win_lock_all or MPI_Win_unlock_all.
    bool holds_global;       // How the lock on all is held: see osc/lock.c.
    bool global_is_disabled; // As far as we know.
    bool global_is_drained;
    bool global_is_lost; // We gave up waiting for that.
    bool freeing;        // Our last access has finished.
    struct vb_pscw_group started, posted;

    struct vb_pending **pendings;
    int pending_count;

    struct vb_segment segment; // Shared with this host's members; `base` is NULL if there is none.
    struct vb_sync_block *private_sync;
    struct vb_region *pinned, *pinned_sync;
    struct vb_attachments attached;
    struct vb_map attached_empty; // By address, how many attachments have no bytes.
};

// NULL for MPI_WIN_NULL and for what is no window.
static inline struct vb_win *vb_win_of(MPI_Win handle)
{
    return vb_object_of(handle, VB_KIND_WIN);
}

static inline MPI_Win vb_win_handle(struct vb_win *win)
{
    return win ? (MPI_Win)win : MPI_WIN_NULL;
}

static inline struct vb_peer *vb_win_peer(const struct vb_win *win, int rank)
{
    return vb_peer_get(vb_comm_peer_id(win->comm, rank));
}

// Collective. `base` is for MPI_WIN_FLAVOR_CREATE; the memory of the others is in (*made)->base.
int vb_win_create(int flavor, void *base, int64_t size, int64_t disp_unit,
                  const struct vb_info *info, struct vb_comm *comm, struct vb_win **made);

// Collective over the living. The window is gone unless the result is MPI_ERR_RMA_SYNC or a
// callback's error.
int vb_win_free(struct vb_win *win, bool *gone);

// As vb_attribute_get(), but for the predefined keys too.
int vb_win_attribute(struct vb_win *win, int key, struct vb_attribute_value **value);

// For requests, which may outlive vb_win_free().
void vb_win_release(struct vb_win *win);

// The halves of the above that do not communicate. Peers can find a window from its making until
// it is taken apart.
struct vb_win *vb_win_new(struct vb_comm *parent, uint64_t context, int flavor);
void vb_win_destroy(struct vb_win *win);
struct vb_win *vb_win_find(uint64_t context);

// Registers exactly this memory for all remote access. NULL if it is empty or cannot be pinned.
struct vb_region *vb_win_pin(void *base, int64_t size);

// A member that has failed, or NULL.
struct vb_peer *vb_win_failed_member(const struct vb_win *win);

// MPIX_ERR_PROC_FAILED if a member has failed, or another rank says so; else MPI_SUCCESS.
int vb_win_failure(const struct vb_win *win);

// Returns the class to report for `error`. If that is a failure, even of a link that only we use,
// all members hear of it, and the window's fences, starts and waits fail from then on.
int vb_win_propagate(struct vb_win *win, int error);

// osc/hints.c. Some hints count only while the window is being made.
void vb_win_take_hints(struct vb_win *win, const struct vb_info *info, bool creating);
bool vb_win_wants_nic_atomics(const struct vb_info *info);
int64_t vb_alignment_hint(const struct vb_info *info);
