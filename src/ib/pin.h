// Registration, for the rest of src/ib.
#pragma once

#include "ib/rail.h"

// On one rail, with idle regions evicted to make room. NULL with vb_failure().
struct ibv_mr *vb_ib_pin(struct vb_ib_rail *rail, void *start, size_t size, unsigned verbs_access);
void vb_ib_unpin(struct ibv_mr *registration);

// Zeroed memory of the library's own, at the registration's `addr`, on one rail. NULL with
// vb_failure().
struct ibv_mr *vb_ib_pin_new(struct vb_ib_rail *rail, size_t size, unsigned verbs_access);
// NULL is allowed.
void vb_ib_pin_free(struct ibv_mr *registration);

// Whether a region would fit the locked-memory limit once idle ones were evicted. False with
// vb_failure() and errno.
bool vb_ib_can_pin(size_t size, unsigned rails);

// A region with one user; or NULL, with vb_failure() and errno. `may_relax` lets the bus reorder
// writes to it, where that is faster.
struct vb_region *vb_ib_region_make(const struct vb_region_use *use, bool may_relax);
// Registers a region that is in use on those of `rails` that it lacks. False as above.
bool vb_ib_region_add_rails(struct vb_region *region, unsigned rails);
void vb_ib_region_destroy(struct vb_region *region);

// Unpins all regions. Those in use can still be released.
void vb_ib_regions_close(void);

// Unpins the cached region that has been idle longest. False if none is idle.
bool vb_ib_cache_evict(void);
// The bytes that evicting all would unpin, counted once for each rail.
int64_t vb_ib_cache_evictable(void);
