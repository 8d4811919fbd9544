// What the statistics ask about the network; see transport/transport.h.
#pragma once

#include "transport/peer.h"

struct vb_peer *vb_tcp_still_sends_to(void);
void vb_tcp_describe_link(struct vb_peer *peer, struct vb_link *link);
