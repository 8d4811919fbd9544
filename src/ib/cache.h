// The regions that exist: which of them a transfer can use, and how long the idle ones stay.
#pragma once

#include "ib/rail.h"
#include "util/intervals.h"

struct vb_ib_region {
    struct vb_region base; // First, so that a cast leads from one to the other.
    struct ibv_mr *registrations[VB_RDMA_RAILS_MAX];
    const struct vb_memory_kind *memory;
    uint64_t layout;
    unsigned access, users;
    bool is_relaxed;
    struct vb_intervals *index; // Where lookups find it, or NULL.
    struct vb_interval interval;
    struct vb_list link, idle_link;
};

VB_EXTERN struct vb_list vb_ib_all_regions;
VB_EXTERN struct vb_map vb_ib_regions_by_key; // By rail and remote key.
VB_EXTERN struct vb_gauge vb_ib_pinned_bytes; // The library's own buffers included.
VB_EXTERN int64_t vb_ib_evictable_bytes;      // What evicting all idle regions would take off that.

struct vb_region_use vb_ib_whole_pages(struct vb_region_use use);

// A region that holds the bytes and has the rights, with one more user; or NULL. It may lack rails.
// Sets `is_settled` if new pages may be watched now.
struct vb_ib_region *vb_ib_cache_take(const struct vb_region_use *use, bool *is_settled);

// Drops the regions that a new one replaces, and returns what that must then be.
struct vb_region_use vb_ib_cache_absorb(struct vb_region_use pages);
// Its pages must be watched.
void vb_ib_cache_add(struct vb_ib_region *region);

// Unpins the region that has been idle longest. False if none is idle.
bool vb_ib_cache_evict(void);

// Empties the cache and ends its thread. Both come back when they are next needed.
void vb_ib_cache_close(void);

// NULL is allowed.
void vb_ib_unpin(struct ibv_mr *registration);
// Unpins all regions. Those in use can still be released.
void vb_ib_regions_close(void);
