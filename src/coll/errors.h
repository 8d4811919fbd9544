// A collective's errors: a rank has failed, or its call is wrong or does not match.
#pragma once

#include "coll/coll.h"
#include "core/comm.h"
#include "p2p/p2p.h"

// These return an error class, with vb_failure().
VB_COLD int vb_coll_failed_upstream(struct vb_comm *comm, int rank);
VB_COLD int vb_coll_size_differs(int rank, int64_t theirs, int64_t ours);

// For blocks that came together, from that rank or through it.
VB_COLD int vb_coll_sizes_differ(int rank, bool are_too_long);

// Set by vb_coll_failed_upstream() until an error is raised, whose cause is then on another rank.
VB_EXTERN _Atomic bool vb_coll_has_failed_upstream;
