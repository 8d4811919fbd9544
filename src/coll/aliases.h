// Calls that name one buffer twice, where the standard asks for MPI_IN_PLACE.
#pragma once

#include "coll/coll.h"
#include "core/comm.h"

// Turns such a call into the one that was meant. Where that cannot be done: MPI_ERR_BUFFER.
int vb_coll_resolve_aliases(const struct vb_comm *comm, struct vb_coll_call *call,
                            bool is_persistent);
