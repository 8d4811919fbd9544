// The slots through which a process sends pieces of large messages to any peer on its host.
//
// A core that writes to a line must first take it from the core that read it last. A spool is
// larger than a core's own cache, so a line has left the reader by the time it is written again. A
// ring that large for each peer would cost too much. Nobody waits for a spool: a piece that finds
// no slot goes through the ring.
#pragma once

#include "shm/connection.h"

#define VB_SPOOL_PIECE (16 * VB_KIB)

// Room for a piece, aligned to a line, with the number for the reader; or NULL. The peer must have
// our ring already.
void *vb_spool_reserve(struct vb_peer *to, uint32_t *slot);

// Before the packet that names the slot. TSan cannot see that its reader orders this thread's
// writes before those of the slot's next user.
#ifdef __SANITIZE_THREAD__
void vb_spool_filled(uint32_t slot);
#else
#define vb_spool_filled(slot) ((void)0)
#endif

// NULL if the peer has given us no spool with such a slot.
const void *vb_spool_piece(const struct vb_peer *from, uint32_t slot);
void vb_spool_release(const struct vb_peer *from, uint32_t slot);

// Within src/shm: maps the spool that a datagram brought.
void vb_spool_attach(struct vb_shm_connection *connection, int fd, size_t size);
