// An endpoint is what threads must take turns at: a lock, and the queues and pools under it. Each
// communicator, request and peer names one. There is one, whose lock also covers all that belongs
// to none, such as the transports and the poll set.
#pragma once

#include "util/id_table.h"
#include "util/list.h"
#include "util/lock.h"
#include "util/map.h"
#include "util/pool.h"

// The four ways to ask for a message: bit 0 is any source, bit 1 any tag.
#define VB_PATTERNS 4

struct vb_endpoint {
    struct vb_lock lock;

    // p2p/match.h
    struct vb_list posted, unexpected;
    struct vb_map posted_index, unexpected_index;
    size_t indexed_by_pattern[VB_PATTERNS]; // Of the posted receives.
    uint64_t last_sequence, ring_receives;
    struct vb_map unexpected_rts; // By sender and id, once a cancel has had to search.

    // p2p/transfer.h: all sends that have not ended, and matched receives that await more packets.
    struct vb_list transfers;
    struct vb_id_table transfer_ids;
    struct vb_list partitioned_sends;

    // p2p/packet.h and p2p/progress.h
    struct vb_list backlogged; // Of peers.
    struct vb_list tasks, deferred_calls;
    struct vb_list *next_task; // The next to poll in this round, which any task may remove.

    struct vb_io_queue *file_accesses; // io/access.h; made for the first nonblocking one.

    struct vb_coll_queues *coll; // coll/queues.h; made on first use.

    struct {
        struct vb_pool transfers, zero_copy, unexpected, messages;
        struct vb_pool exchanges, persistent, partitioned, generalized, buffer_flushes;
        struct vb_pool collectives, window_operations, window_requests, file_accesses;
    } pools;
};

VB_EXTERN struct vb_endpoint vb_main_endpoint;

static inline void vb_lock(void)
{
    vb_lock_acquire(&vb_main_endpoint.lock);
}

static inline void vb_unlock(void)
{
    vb_lock_release(&vb_main_endpoint.lock);
}

static inline uint32_t vb_slow_flags(void)
{
    return vb_lock_flags(&vb_main_endpoint.lock);
}

static inline void vb_slow_flag_set(enum vb_slow_flag flag, bool on)
{
    vb_lock_set_flag(&vb_main_endpoint.lock, flag, on);
}
