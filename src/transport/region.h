// Memory that the adapter may touch. Each function takes the process's lock.
#pragma once

#include "util/memory_kind.h"

#define VB_RDMA_RAILS_MAX 4

enum vb_region_access {
    VB_ACCESS_LOCAL_READ = 0,  // The source of our writes.
    VB_ACCESS_LOCAL_WRITE = 1, // The destination of our reads.
    VB_ACCESS_REMOTE_READ = 2,
    VB_ACCESS_REMOTE_WRITE = 4,
    VB_ACCESS_ANY_WRITE = VB_ACCESS_LOCAL_WRITE | VB_ACCESS_REMOTE_WRITE,
    VB_ACCESS_REMOTE_ATOMIC = 8, // Ignored where the device has no atomics.
};

// What a peer needs, besides our own addresses, to reach a region. It holds no pointers.
struct vb_rdma_key {
    uint32_t of_rail[VB_RDMA_RAILS_MAX];
    uint32_t rails; // A bit for each of the owner's rails that has a key.
};

// Only the transport makes one.
struct vb_region {
    struct vb_rdma_key key;
    uintptr_t start, end;
};

// All sizes are above 0, and `access` is a sum of enum vb_region_access. Where memory cannot be
// pinned, or its kind cannot be registered, the result is NULL, with vb_failure(): the caller then
// copies.

// For a window: exactly these bytes, on all rails, with writes in strict order.
struct vb_region *vb_region_register(const void *start, size_t size, unsigned access);

#define VB_REGION_DENSE 0

// What a transfer needs of a region.
struct vb_region_use {
    uintptr_t start, end;
    unsigned access, rails;
    // Another thread may be discarding the pages between a buffer's blocks while they are pinned,
    // so a region with gaps serves only the same blocks again. This is a hash of where they are.
    uint64_t layout;
    const struct vb_memory_kind *memory; // NULL for the host's. No other is ever cached.
    bool is_optional;                    // A refusal is neither counted nor warned of.
};

// One that exists already, or a new one that stays cached. It may cover more, and allow more, than
// was asked for. If the memory cannot be watched, registers nothing and clears `is_cacheable`.
struct vb_region *vb_region_acquire(const struct vb_region_use *use, bool *is_cacheable);

// Exactly that, until it is released.
struct vb_region *vb_region_register_once(const struct vb_region_use *use);

// How sure a region's owner is that its pages stay until it withdraws the region.
enum vb_region_lifetime {
    VB_REGION_CERTAIN,    // The memory is ours, or in use by us.
    VB_REGION_IF_WATCHED, // It is the user's, and programs do free it before its window.
};

// Lets vb_region_acquire() find a region that is not from the cache, if it is the host's memory.
// NULL is allowed.
void vb_region_share(struct vb_region *region, enum vb_region_lifetime lifetime);
// Ends that and releases it.
void vb_region_withdraw(struct vb_region *region);

// Once no operation of ours or of a peer uses it. The key of a region that is not cached dies with
// its last user. NULL is allowed.
void vb_region_release(struct vb_region *region);
