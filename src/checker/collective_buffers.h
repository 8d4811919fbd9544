// Which bytes a collective reads and writes on this rank.
#pragma once

#include "checker/buffers.h"
#include "core/comm.h"

// A list of up to two, or NULL.
struct vb_buffer_use *vb_collective_buffers(const struct vb_site *site, const struct vb_comm *comm,
                                            const struct vb_coll_call *given);
