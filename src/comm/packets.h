// This folder's kinds of packet.
#pragma once

#include "p2p/packet.h"

enum {
    VB_PACKET_CONNECT = VB_PACKET_COMM,
    VB_PACKET_ANSWER,
    VB_PACKET_CONFIRM,
    VB_PACKET_AGREEMENT,
};

void vb_port_listen(void);
void vb_revoke_listen(void);
void vb_consensus_listen(void);
