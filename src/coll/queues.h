// What an endpoint keeps for the collectives of all its communicators.
#pragma once

#include "p2p/progress.h"
#include "util/memory.h"

struct vb_coll_queues {
    struct vb_endpoint *endpoint;
    struct vb_list active; // See coll/active.h.
    struct vb_map active_index;
    struct vb_map warnings; // By context, who sent one. It may come before the communicator.
    struct vb_list ready;   // Nonblocking collectives that can advance.
    int64_t suspended;      // Those, and the ones that wait for a message.
    struct vb_task advancing;
    struct vb_scratch_block *spares; // Most recently used first.
    struct vb_recent_plans *recent;  // coll/recent.h; made on first use.
};

static inline struct vb_coll_queues *vb_coll_queues_of(struct vb_endpoint *endpoint)
{
    if (vb_unlikely(!endpoint->coll)) {
        endpoint->coll = vb_alloc_apart(sizeof *endpoint->coll);
        endpoint->coll->endpoint = endpoint;
        vb_list_init(&endpoint->coll->active);
        vb_list_init(&endpoint->coll->ready);
    }
    return endpoint->coll;
}
