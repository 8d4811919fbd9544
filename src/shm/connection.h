// What this transport keeps for a peer, under that peer's endpoint's lock.
#pragma once

#include "shm/bypass.h"
#include "shm/ring.h"
#include "shm/spool.h"
#include "util/memory.h"
#include <sys/types.h>

struct vb_shm_connection {
    struct vb_ring_writer out;
    struct vb_ring_reader in;
    struct vb_peer *peer;
    enum { VB_HAS_ROOM, VB_MAY_LACK_ROOM, VB_STALLED } room;
    size_t packet_max; // 0 until the peer's address is here.
    pid_t cma_pid;     // 0 until tried, -1 if refused.

    uint64_t polled_until; // Tells whether we have polled or received since looking for room.
    uint64_t sent_until;   // Where the outgoing ring stood after the last poll that found a packet.
    unsigned short_polls;

    // See polling.h.
    bool is_polled;
    uint64_t reviewed_position;
    struct vb_segment doorbell; // The peer's.
    uint64_t doorbell_bit;

    struct vb_spooling spooling;
    bool has_heard_large; // A packet that a slot would have served came through the ring.
    int pieces_ahead;     // Sent less read, from 0 to VB_SHM_PIECES_AHEAD.
    int64_t piece_started;
    struct vb_bypass bypass;
};

static inline struct vb_shm_connection *vb_shm_connection(struct vb_peer *peer)
{
    if (!peer->shm) {
        peer->shm = vb_alloc_apart(sizeof *peer->shm);
        peer->shm->peer = peer;
        peer->shm->spooling.theirs.fd = peer->shm->doorbell.fd = -1;
    }
    return peer->shm;
}

// A set, in no order. Zeroed, it is empty.
struct vb_shm_connections {
    struct vb_shm_connection **all;
    int count, capacity;
};

static inline void vb_shm_connections_add(struct vb_shm_connections *set,
                                          struct vb_shm_connection *connection)
{
    if (set->count == set->capacity) {
        set->capacity = 2 * set->capacity + 1;
        set->all = vb_realloc(set->all, set->capacity, sizeof(void *));
    }
    set->all[set->count++] = connection;
}

// The last takes its place, so a loop that removes runs backwards.
static inline void vb_shm_connections_remove_at(struct vb_shm_connections *set, int index)
{
    set->all[index] = set->all[--set->count];
}

static inline void vb_shm_connections_remove(struct vb_shm_connections *set,
                                             const struct vb_shm_connection *connection)
{
    for (int index = set->count - 1; index >= 0; index--)
        if (set->all[index] == connection)
            vb_shm_connections_remove_at(set, index);
}
