// Large packets, which go in a spool's slot where that is faster than the ring.
#pragma once

#include "shm/connection.h"
#include "transport/peer.h"
#include "util/copy.h"

#define VB_SHM_LARGE 512

// In place of a frame's size: a struct vb_spool_reference follows it.
#define VB_FRAME_SPOOLED 0xfff0

// So many pieces on their way keep the reader busy. More only take room in the caches.
#define VB_SHM_PIECES_AHEAD 2

struct vb_piece_room {
    char *packet; // NULL if there is no slot.
    enum vb_store store;
};

// Once the transport's `reserve` has given room: takes a slot instead, for a piece of a large
// message. Its data starts a cache line, and may be more than a ring takes.
struct vb_piece_room vb_shm_reserve_piece(struct vb_peer *peer, size_t header_size, size_t size);

// For the room that any transport has just reserved.
static inline enum vb_store vb_store_for(const struct vb_peer *peer)
{
    bool is_foreign = vb_peer_shares_memory(peer) &&
                      !(peer->shm->spooling.claimed && peer->shm->spooling.is_warm);
    return is_foreign ? VB_STORE_FOREIGN_LINES : VB_STORE_OWN_LINES;
}

// Whether packets from the peer wait, whose slots would be warm for our next pieces.
static inline bool vb_shm_should_read_first(const struct vb_peer *peer)
{
    const struct vb_shm_connection *connection = peer->shm;
    return connection->pieces_ahead == VB_SHM_PIECES_AHEAD && connection->in.at.ring &&
           vb_ring_peek(connection->in.at);
}

// For the transport's `reserve`, once the ring has room: room in a slot, or NULL for the ring.
void *vb_large_reserve(struct vb_shm_connection *connection, size_t size);

// For its `commit`: writes the reference to the claimed slot in the ring's room.
void vb_large_refer(struct vb_shm_connection *connection, size_t size);

// One while it is read, in a slot or in the ring.
struct vb_large_packet {
    const char *bytes; // NULL if its frame is impossible.
    size_t size;
    struct vb_spool_slot *slot; // Or NULL.
    struct vb_spool_reference reference;
    bool is_piece;
    int64_t started;
};

// For the ring's next frame, whose size is at least VB_SHM_LARGE. Closing gives the size with
// which to consume that frame.
struct vb_large_packet vb_large_open(struct vb_shm_connection *connection);
size_t vb_large_close(struct vb_shm_connection *connection, const struct vb_large_packet *packet);
