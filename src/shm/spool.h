// The slots in which a process sends large packets to any peer on its host. The ring then carries
// only a reference to the slot.
//
// A core that writes to a line must first take it from the core that read it last, unless that is
// itself. So a packet goes by preference in a slot that its writer has just read, in either rank's
// spool: a warm one. Other slots are used in turn, and a spool is larger than a core's own cache,
// so that a line has left its reader by then. A ring that large for each peer would cost too much.
// Nobody waits for a spool: a packet that finds no slot goes through the ring.
#pragma once

#include "shm/segment.h"
#include <stdatomic.h>

#define VB_SPOOL_PIECE (64 * VB_KIB) // The data in a slot, behind a header of up to:
#define VB_SPOOL_HEADER_MAX 56

#define VB_SPOOL_WARM_SLOTS 16

// Whoever claims it writes a packet, and that packet's reader frees it.
struct vb_spool_slot {
    _Alignas(2 * VB_CACHE_LINE) _Atomic uint32_t is_full;
    uint32_t stamp; // See bypass.h.
    char header[VB_SPOOL_HEADER_MAX];
    char data[VB_SPOOL_PIECE];
};

// As a ring carries it.
struct vb_spool_reference {
    uint16_t number;
    uint8_t is_readers; // Whose spool has that slot.
    uint8_t header_size;
    uint32_t size;
};

// One connection's. Zeroed, but for the segment's descriptor, it has nothing.
struct vb_spooling {
    struct vb_spool_slot *claimed; // For the packet that is being written, or NULL.
    struct vb_spool_reference claim;
    bool is_warm;
    bool was_offered; // Our spool.

    // The slots that we have read last, newest at `warm_end`, as our references would name them.
    uint8_t warm_count, warm_end;
    struct {
        uint16_t number, is_readers;
    } warm[VB_SPOOL_WARM_SLOTS];

    struct vb_segment theirs;
};

struct vb_shm_connection;

// Each sets `claimed` and gives true, or finds no slot.
bool vb_spool_claim_warm(struct vb_shm_connection *connection);
bool vb_spool_claim_next(struct vb_shm_connection *connection);

static inline void vb_spool_unclaim(struct vb_spooling *spooling)
{
    if (vb_unlikely(spooling->claimed))
        atomic_store_explicit(&spooling->claimed->is_full, false, memory_order_release);
    spooling->claimed = NULL;
}

// The slot of a packet from the peer, or NULL if the reference is impossible.
struct vb_spool_slot *vb_spool_find(const struct vb_spooling *spooling,
                                    struct vb_spool_reference reference);
void vb_spool_free(struct vb_spooling *spooling, struct vb_spool_slot *slot,
                   struct vb_spool_reference reference);

// Maps the spool that a datagram brought. It may overtake the ring, in which we tell its owner so.
void vb_spool_attach(struct vb_shm_connection *connection, int fd, size_t size);
void vb_spool_confirm(const struct vb_shm_connection *connection);
