// Registering the library's own memory, on one rail. Idle regions are evicted to make room.
#pragma once

#include "ib/cache.h"

// NULL with vb_failure().
struct ibv_mr *vb_ib_pin(struct vb_ib_rail *rail, void *start, size_t size, unsigned verbs_access);

// The same for new, zeroed memory, which is at the registration's `addr`.
struct ibv_mr *vb_ib_pin_new(struct vb_ib_rail *rail, size_t size, unsigned verbs_access);
// NULL is allowed.
void vb_ib_pin_free(struct ibv_mr *registration);
