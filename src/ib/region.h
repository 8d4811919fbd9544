// Memory that the adapter may touch.
#pragma once

#include "util/list.h"

#define VB_IB_RAILS_MAX 4

enum vb_ib_access {
    VB_IB_LOCAL_READ = 0,  // The source of our writes.
    VB_IB_LOCAL_WRITE = 1, // The destination of our reads.
    VB_IB_REMOTE_READ = 2,
    VB_IB_REMOTE_WRITE = 4,
    VB_IB_REMOTE_ATOMIC = 8, // Ignored where the device has no atomics.
};

// What a peer needs, besides our own addresses, to reach a region. It holds no pointers.
struct vb_ib_key {
    uint32_t of_rail[VB_IB_RAILS_MAX];
    uint32_t rails; // A bit for each of the owner's rails that has a key.
};

struct vb_ib_region {
    struct vb_ib_key key;
    uintptr_t start, end;

    // The rest belongs to src/ib.
    uint32_t local_keys[VB_IB_RAILS_MAX];
    struct ibv_mr *registrations[VB_IB_RAILS_MAX];
    uint64_t layout;
    unsigned access, users;
    bool cached;
    struct vb_list link, idle_link;
};

// These take a `size` above 0 and a sum of enum vb_ib_access. They return NULL, with vb_failure(),
// if the memory cannot be pinned: the caller then copies.
//
// An exact region's key dies when it is released.
struct vb_ib_region *vb_ib_region_register(const void *start, size_t size, unsigned access);

// One from the cache may cover more, and allow more, than was asked for. Another thread may be
// discarding the pages between a buffer's blocks while they are pinned, so a region with gaps
// serves only the same blocks again: `layout` is a hash of where they are.
struct vb_ib_region *vb_ib_region_acquire_sparse(const void *buffer, size_t size, unsigned access,
                                                 uint64_t layout);

#define VB_IB_DENSE 0

static inline struct vb_ib_region *vb_ib_region_acquire(const void *buffer, size_t size,
                                                        unsigned access)
{
    return vb_ib_region_acquire_sparse(buffer, size, access, VB_IB_DENSE);
}

// For either kind, once no operation of ours or of a peer uses it. NULL is allowed.
void vb_ib_region_release(struct vb_ib_region *region);
