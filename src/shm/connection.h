// What this transport keeps for a peer.
#pragma once

#include "shm/bypass.h"
#include "shm/ring.h"
#include "shm/segment.h"
#include "util/memory.h"
#include <sys/types.h>

struct vb_shm_link {
    struct vb_ring_writer out;
    struct vb_ring_reader in;
    struct vb_peer *peer;
    enum { VB_HAS_ROOM, VB_MAY_LACK_ROOM, VB_STALLED } room;
    pid_t cma_pid; // 0 until tried, -1 if refused.

    uint64_t listened_until; // Tells whether we have polled or received since looking for room.

    // See polling.h.
    bool is_polled;
    uint64_t reviewed_position;
    struct vb_segment doorbell; // The peer's.
    uint64_t doorbell_bit;

    struct vb_segment spool; // The peer's, once it has sent a large message.
    bool was_offered_spool;
    struct vb_bypass bypass;
};

static inline struct vb_shm_link *vb_shm_link(struct vb_peer *peer)
{
    if (!peer->shm) {
        peer->shm = VB_NEW(struct vb_shm_link);
        peer->shm->peer = peer;
        peer->shm->spool.fd = peer->shm->doorbell.fd = -1;
    }
    return peer->shm;
}

// A set, in no order. Zeroed, it is empty.
struct vb_shm_links {
    struct vb_shm_link **all;
    int count, capacity;
};

static inline void vb_shm_links_add(struct vb_shm_links *links, struct vb_shm_link *link)
{
    if (links->count == links->capacity) {
        links->capacity = 2 * links->capacity + 1;
        links->all = vb_realloc(links->all, links->capacity, sizeof(void *));
    }
    links->all[links->count++] = link;
}

// The last takes its place, so a loop that removes runs backwards.
static inline void vb_shm_links_remove_at(struct vb_shm_links *links, int index)
{
    links->all[index] = links->all[--links->count];
}

static inline void vb_shm_links_remove(struct vb_shm_links *links, const struct vb_shm_link *link)
{
    for (int index = links->count - 1; index >= 0; index--)
        if (links->all[index] == link)
            vb_shm_links_remove_at(links, index);
}
