// Asking a target for its descriptor, in a window that does not have it.
#pragma once

#include "osc/target.h"

// These two are for a target that is not described yet. The first never waits: it sends the
// question if that is new, and takes the answer if that has come.
VB_COLD void vb_target_ask_description(struct vb_target *target);
VB_COLD int vb_target_await_description(struct vb_target *target);

static inline int vb_target_describe(struct vb_target *target)
{
    return vb_likely(target->is_described) ? MPI_SUCCESS : vb_target_await_description(target);
}
