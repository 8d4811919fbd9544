// Which rail of one process talks to which of another.
#pragma once

#include "ib/port.h"

struct vb_ib_rail_pair {
    int own, theirs;
};

// Fills up to VB_RDMA_RAILS_MAX pairs, the best first, and returns how many: at least one. The two
// ends get the same pairs, if `is_lower` holds at just one of them.
int vb_ib_pair_rails(const struct vb_ib_address *own, int own_count,
                     const struct vb_ib_address *theirs, int their_count, bool is_lower,
                     struct vb_ib_rail_pair *pairs);

// Whether they share a subnet, or both have a gateway.
bool vb_ib_rails_meet(const struct vb_ib_address *a, const struct vb_ib_address *b);
