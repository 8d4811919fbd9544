// What each transport has sent. Peers keep the counts, so that threads share none.
#pragma once

#include "transport/peer.h"

// By all its peers. It needs all locks.
static inline struct vb_sent vb_transport_sent(const struct vb_transport *transport,
                                               enum vb_protocol protocol)
{
    struct vb_sent sum = {0};
    VB_EACH_PEER (main)
        VB_EACH_SIBLING (peer, main->transport == transport ? main : NULL) {
            sum.messages += peer->sent[protocol].messages;
            sum.bytes += peer->sent[protocol].bytes;
        }
    return sum;
}

// Each transport declares these for itself. Collectives' messages count too.
#define VB_SENT_COUNTER(row, word, protocol, field, type, help)                                    \
    static uint64_t word##_##field(void)                                                           \
    {                                                                                              \
        return vb_transport_sent(&vb_##row##_transport, protocol).field;                           \
    }                                                                                              \
    VB_COMPUTED_COUNTER(word##_##field, "p2p_" #row "_" #word "_" #field, type, help)
#define VB_PROTOCOL_COUNTERS(row, word, protocol, where)                                           \
    VB_SENT_COUNTER(row, word, protocol, messages, VB_EVENTS,                                      \
                    "Messages sent " where " by the " #word " protocol.");                         \
    VB_SENT_COUNTER(row, word, protocol, bytes, VB_BYTES,                                          \
                    "Bytes sent " where " by the " #word " protocol.")
#define VB_TRANSPORT_COUNTERS(row, where)                                                          \
    VB_PROTOCOL_COUNTERS(row, eager, VB_EAGER, where);                                             \
    VB_PROTOCOL_COUNTERS(row, rendezvous, VB_RENDEZVOUS, where);                                   \
    VB_SENT_COUNTER(row, packed, VB_PACKED, messages, VB_EVENTS,                                   \
                    "Rendezvous messages sent " where " by copying them into packets.");           \
    VB_SENT_COUNTER(row, packed, VB_PACKED, bytes, VB_BYTES,                                       \
                    "Rendezvous bytes sent " where " by copying them into packets.")
