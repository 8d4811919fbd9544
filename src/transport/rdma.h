// Reads, writes and atomics on a peer's memory. The peer may be this process, or on this host.
//
// No call blocks, and only a try refuses: the others connect, queue and split. Operations to one
// peer start in the order of their calls, and take effect in that order too, except that anything
// may overtake a read or an atomic unless fenced. Packets keep no order with them, but see
// vb_rdma_writes_precede_packets().
//
// All but the tries take the process's lock, and accept a sibling for its main peer.
#pragma once

#include "transport/peer.h"
#include "transport/region.h"
#include <sys/uio.h>

// Counts any number of operations, to any peers. An operation may finish within its call and never
// be counted, so look at `pending` after starting them.
struct vb_rdma_completion {
    _Atomic uint64_t pending; // It may grow under the process's lock alone, but not from 0.
    uint8_t endpoint;         // Whose lock covers the rest.
    bool failed;              // An operation's peer has failed. Only the owner clears it.
    // Optional. The transport's poll calls it when `pending` falls to 0. It may start operations,
    // send packets and free the completion, but neither polls nor waits.
    void (*done)(struct vb_rdma_completion *completion);
};

// For the transport, under the process's lock. Gives the new count.
static inline uint64_t vb_rdma_count(struct vb_rdma_completion *completion, int change)
{
    uint64_t pending = atomic_load_explicit(&completion->pending, memory_order_relaxed) + change;
    atomic_store_explicit(&completion->pending, pending, memory_order_relaxed);
    return pending;
}

enum vb_rdma_flags {
    VB_RDMA_FENCE = 1,     // Starts after the earlier reads and atomics have finished.
    VB_RDMA_UNORDERED = 2, // May be striped over rails, outside all order and fences but a flush.
};

// One run of bytes at a peer.
struct vb_rdma_target {
    struct vb_peer *peer;
    uint64_t address;
    const struct vb_rdma_key *key;
};

// Any number of blocks here, of any size, all within `region`. With no region the bytes are copied
// through bounce buffers, as their kind of memory needs, which is best for a few KiB or less.
struct vb_rdma_blocks {
    const struct iovec *list;
    size_t count;
    const struct vb_region *region;
};

// A bit for each rail that a transfer of `size` bytes with the peer may use, whichever end starts
// it. A region must be registered on these. It need not be the first rail.
unsigned vb_rdma_rails_for(struct vb_peer *peer, size_t size);

// The descriptions are copied; the bytes and the region must stay until completion. A completed
// write has only left its source: see vb_rdma_flush().
void vb_rdma_write(const struct vb_rdma_target *to, const struct vb_rdma_blocks *from,
                   unsigned flags, struct vb_rdma_completion *completion);
void vb_rdma_read(const struct vb_rdma_target *from, const struct vb_rdma_blocks *to,
                  unsigned flags, struct vb_rdma_completion *completion);

// Completes when all earlier writes to the peer are visible there. It costs nothing if there are
// none, and does not wait for reads and atomics, which are done when they complete.
void vb_rdma_flush(struct vb_peer *peer, struct vb_rdma_completion *completion);

// Whether all writes to the peer so far are visible there by the time that it takes in a packet
// sent from now on, or serves an atomic. If not, only a flush makes sure of that.
bool vb_rdma_writes_precede_packets(const struct vb_peer *peer);

// Whether this process can issue and serve atomics. The first call tries one, which takes a moment.
bool vb_rdma_has_atomics(void);

// Atomics are atomic only within one adapter. Processes for which this is equal reach each other
// through their first rails, and so each through one adapter.
uint64_t vb_rdma_network(void);

// A fetch-and-add or a compare-and-swap.
struct vb_rdma_atomic {
    bool swaps;
    uint64_t operand;  // What is added, or stored.
    uint64_t expected; // By a swap.
    void *old;         // NULL or any 8 bytes, which need no region and no alignment.
};

// On an aligned 64-bit word. It is atomic against others of its kind, from whatever origin, but not
// against any processor.
void vb_rdma_atomic(const struct vb_rdma_target *word, const struct vb_rdma_atomic *atomic,
                    unsigned flags, struct vb_rdma_completion *completion);

// For the short ways, to one region of a peer.
struct vb_rdma_shortcut {
    struct vb_peer *peer;
    struct vb_rdma_key key;
    // Its reads and atomics. They finish in order, in a poll, and never wake the progress thread.
    struct vb_rdma_completion fetches;
    uint64_t fetches_started;
};

// Whether the first `count` of them have finished.
static inline bool vb_rdma_has_fetched(const struct vb_rdma_shortcut *shortcut, uint64_t count)
{
    return shortcut->fetches_started - shortcut->fetches.pending >= count;
}

// Each posts one work request at once, or else does nothing and is false. They take 1 to
// VB_RDMA_TRY_MAX bytes of the host's memory. A write's source is free on return.
#define VB_RDMA_TRY_MAX (4 * VB_KIB)
bool vb_rdma_try_write(struct vb_rdma_shortcut *shortcut, uint64_t address, const void *from,
                       size_t size);
bool vb_rdma_try_read(struct vb_rdma_shortcut *shortcut, uint64_t address, void *to, size_t size);
bool vb_rdma_try_add(struct vb_rdma_shortcut *shortcut, uint64_t address, uint64_t addend,
                     void *old, unsigned flags);
bool vb_rdma_try_swap(struct vb_rdma_shortcut *shortcut, uint64_t address, uint64_t desired,
                      void *old, unsigned flags, uint64_t expected);
