// Connecting a link's first lane, by either of two handshakes. Both survive lost messages, and both
// ends starting at once. Each end proves itself as boot/trust.h says, and a stranger is ignored.
#pragma once

#include "boot/trust.h"
#include "ib/link.h"

// Our part of vb_peer_address.
struct vb_ib_card {
    struct vb_ib_listener listener;
    uint16_t cm_port;  // On the first rail, in network order; 0 if it does not listen.
    uint8_t cm_ip[16]; // IPv6, or IPv4 mapped into it.
    struct vb_ib_mailbox rails[VB_RDMA_RAILS_MAX]; // Then zeros.
};
_Static_assert(sizeof(struct vb_ib_card) <= sizeof vb_own_address.ib, "it fits the card");

// What one end thinks of the link. It travels.
enum vb_ib_verdict { VB_IB_NO_VERDICT, VB_IB_WILLING, VB_IB_REFUSED, VB_IB_PORT_CLOSED };

// Starts listening, and fills vb_own_address.ib. False with vb_failure().
bool vb_ib_connect_open(void);
void vb_ib_connect_close(void);

// The peer's. False with vb_failure().
bool vb_ib_card_of(const struct vb_ib_link *link, struct vb_ib_card *card);

// Tries until the link is ready, or has failed, or the watchdog gives up.
void vb_ib_connect(struct vb_ib_link *link);
VB_COLD void vb_ib_connect_give_up(struct vb_ib_link *link);

// Calls a process at one of its ports, whose name holds `card`, unless there is a link already.
// Call it until there is a verdict, or the peer has failed.
enum vb_ib_verdict vb_ib_connect_at_port(struct vb_peer *peer, const struct vb_peer_address *card);

// The obstacle when the kernel finds no way to the peer's address.
VB_EXTERN const char vb_ib_no_route[];

// Whether to ignore a call that came another way than the link's own handshake goes. If not, that
// is dropped, and the first lane is on `rail` now.
bool vb_ib_connect_keeps_own_way(struct vb_ib_link *link, struct vb_ib_rail *rail);

// We could not set up our end for a peer that asked, as vb_failure() says.
VB_COLD void vb_ib_connect_refuse(struct vb_ib_link *link);
// The peer could not set up its end, or has closed the port that we called at.
VB_COLD void vb_ib_connect_note_refusal(struct vb_ib_link *link, enum vb_ib_verdict verdict);

// The handshake by datagrams.
bool vb_ib_datagram_open(struct vb_ib_rail *rail, struct vb_ib_mailbox *own);
void vb_ib_datagram_close(void);
void vb_ib_datagram_try(struct vb_ib_link *link);

// The handshake by librdmacm.
bool vb_ib_cm_open(struct vb_ib_card *own);
void vb_ib_cm_close(void);
void vb_ib_cm_try(struct vb_ib_link *link, const struct vb_ib_card *card);
void vb_ib_cm_drop(struct vb_ib_link *link);
