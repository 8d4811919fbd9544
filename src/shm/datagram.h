// Datagrams between the processes of one host: they carry descriptors, and wake sleepers. Each
// process has one socket, in the abstract namespace, and listens only to its own user's processes
// that know its address. A descriptor goes only to a socket that is known to be the peer's. Each
// function takes the process's lock.
#pragma once

#include "boot/directory.h"
#include "transport/peer.h"

// This transport's part of an address.
struct vb_shm_address {
    uint64_t secret;            // The socket's name is derived from it.
    uint32_t descriptor, inode; // Of the socket, which tell it from a later one of that name.
    uint32_t pid_namespace;     // Its inode, or 0 if unknown.
    uint32_t pid : 22;          // Linux gives none larger.
    uint32_t ring_kib : 9;      // The capacity of the rings that it writes.
    uint32_t owns_socket : 1;   // Not so if an mpirun of another user has lent it.
};
_Static_assert(sizeof(struct vb_shm_address) == sizeof vb_own_address.shm, "it fills its part");

enum vb_datagram_kind {
    VB_DATAGRAM_WAKE,
    VB_DATAGRAM_REFUSAL, // Its token is an enum vb_refusal.
    VB_DATAGRAM_RING,
    VB_DATAGRAM_SPOOL,
    VB_DATAGRAM_DOORBELL,
    VB_DATAGRAM_SEGMENT,
};

enum vb_refusal { VB_REFUSED_USER, VB_REFUSED_RESOURCES };

struct vb_datagram {
    uint64_t password; // Derived from the receiver's secret.
    struct vb_name from;
    struct vb_shm_address from_address; // So that an answer needs no launcher.
    uint32_t kind;
    uint32_t endpoint; // That of the peer which it was sent to, and is received from.
    uint64_t token, size;
};

// `fd` is -1 if the datagram had none, or we have no descriptor left. It is closed after the call.
typedef void vb_datagram_receiver(struct vb_peer *from, const struct vb_datagram *datagram, int fd);

// Fills vb_own_address.shm. False with vb_failure().
bool vb_datagram_open(vb_datagram_receiver *receive, size_t ring_capacity);

// Whether a process's id means the same to us as to itself.
bool vb_shm_shares_pids(const struct vb_shm_address *address);

// The number in the name of its socket, which anybody on the host can see.
uint64_t vb_shm_socket_of(const struct vb_shm_address *address);

// NULL while it is on its way, or if the peer has failed for want of it.
const struct vb_shm_address *vb_shm_address_of(struct vb_peer *peer);

// Never waits: what cannot go now is sent later. The caller keeps `fd`, which may be
// -1. If the peer is gone, that fails it, unless the datagram is a wake, a spool or a doorbell,
// which it can do without.
void vb_datagram_send(struct vb_peer *to, struct vb_datagram datagram, int fd);

// Fails the peer with vb_failure() as the cause, and has it fail us, so that neither waits.
VB_COLD void vb_datagram_refuse(struct vb_peer *peer);

// For the transport's row. A probe also serves a peer on this host whose packets go another way.
void vb_shm_probe(struct vb_peer *peer);
void vb_datagram_address_arrived(struct vb_peer *peer);
bool vb_datagram_is_drained(void);

// Whether the offer of a segment has yet to leave.
bool vb_datagram_delays_segment(void);
