// Which transports are open.
#pragma once

#include "transport/peer.h"

VB_EXTERN bool vb_verbs_are_open;

// Whether verbs may be tried for this peer. If not, the peer fails, with the reason.
bool vb_verbs_reach(struct vb_peer *peer);
