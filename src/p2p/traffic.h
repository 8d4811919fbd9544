// What this rank has sent, by transport and protocol. Collectives' messages count too.
#pragma once

#include "transport/peer.h"

enum vb_protocol { VB_EAGER, VB_RENDEZVOUS, VB_PROTOCOLS };

VB_EXTERN struct vb_traffic {
    struct {
        uint64_t messages, bytes;
    } sent[VB_PROTOCOLS];
    uint64_t streamed;
} vb_traffic[VB_ROUTE_IB + 1];

static inline void vb_count_sent(enum vb_route route, enum vb_protocol protocol, int64_t bytes)
{
    vb_traffic[route].sent[protocol].messages++;
    vb_traffic[route].sent[protocol].bytes += bytes;
}
