// The general ways through a usable segment, for any datatype and any kind of memory. Roots are
// numbered among the host's ranks. All return an error class.
#pragma once

#include "coll/schedule.h"
#include "coll/shared.h"

// A rank that `has_failed` only keeps in step. From the root, the others learn of that.
int vb_shared_bcast(struct vb_shared_coll *shared, struct vb_items data, int root, bool has_failed);

// An allgather or an alltoall, in which what each rank gives the others fits a slot.
int vb_shared_exchange(struct vb_shared_coll *shared, const struct vb_coll_call *call);

// By a predefined operation; to everybody if `root` is negative.
int vb_shared_reduce(struct vb_shared_coll *shared, const struct vb_op *op, struct vb_items own,
                     char *result, int root);
