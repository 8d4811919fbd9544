// What passes over a first queue pair, or over a flow in its place. A verbs message holds one
// control message of src/ib's own, or one or more packets, each after a header and aligned to 8.
#pragma once

#include "ib/datagrams.h"
#include "ib/queue_pair.h"

struct vb_ib_header {
    uint32_t size;
    vb_wire_kind kind;
    uint8_t credits;    // Given back. Only in a message's first header.
    uint8_t is_control; // It took no credit.
};
_Static_assert(sizeof(struct vb_ib_header) == 8, "packets stay aligned");

#define VB_IB_PACKET_MAX (VB_IB_MESSAGE_MAX - sizeof(struct vb_ib_header))

// With its header, a whole number of any MTU.
#define VB_IB_BULK_PACKET ((int64_t)(VB_FRAGMENT - sizeof(struct vb_ib_header)))

enum vb_ib_control {
    VB_IB_CREDITS, // Over a flow, it is only there to be acknowledged.
    VB_IB_STRIPING,
    VB_IB_FINALIZED,
    VB_IB_RESUMED,
    VB_IB_GOODBYE,
    // Only over a flow.
    VB_IB_PROMOTION,
    VB_IB_REQUEST,
    VB_IB_RESPONSE,
};

// Where a message for a flow is put together.
VB_EXTERN struct vb_ib_staged {
    _Alignas(VB_CACHE_LINE) struct vb_ib_header header;
    char bytes[VB_IB_PACKET_MAX];
} vb_ib_staged;
_Static_assert(sizeof vb_ib_staged <= VB_IB_FLOW_MESSAGE_MAX, "a flow takes any message");

// Probes and notices make no peer busy.
static inline void vb_ib_count_flow_message(struct vb_ib_datagram_end *end,
                                            const struct vb_ib_header *header, size_t size)
{
    if (end->connection->is_flowing && (!header->is_control || header->kind >= VB_IB_REQUEST))
        vb_ib_datagrams_count_traffic(end, size);
}

// Sends its first bytes as a control message. `flags` are enum vb_ib_flow_flags.
void vb_ib_send_staged(struct vb_ib_datagram_end *end, enum vb_ib_control kind, size_t size,
                       unsigned flags);

// Has the peer acknowledge at once whatever the flow keeps.
void vb_ib_ask_for_ack(struct vb_ib_datagram_end *end);

static inline bool vb_ib_can_post(const struct vb_ib_connection *connection)
{
    return vb_ib_qp_has_room(&connection->first) && vb_ib.free_buffers;
}

// Sends the first free bounce buffer, with the credits that are owed.
void vb_ib_post_message(struct vb_ib_connection *connection, uint32_t size, unsigned flags,
                        enum vb_ib_purpose purpose);

// These return false if there is no room. The second sends nothing until enough credits are owed.
bool vb_ib_send_control(struct vb_ib_connection *connection, enum vb_ib_control kind,
                        const void *bytes, size_t size);

static inline bool vb_ib_return_credits(struct vb_ib_connection *connection)
{
    return connection->owed < connection->owed_max ||
           vb_ib_send_control(connection, VB_IB_CREDITS, NULL, 0);
}

// stripe.c. Further queue pairs are agreed on over the first, when a transfer is first large enough
// for them. Posting returns false if there is no room, and receiving if the notice is impossible.
void vb_ib_stripe_begin(struct vb_ib_connection *connection);
bool vb_ib_stripe_post(struct vb_ib_connection *connection);
bool vb_ib_stripe_receive(struct vb_ib_connection *connection, const void *bytes, size_t size);

// promotion.c. Posting is false while the flow drains, and receiving if the message is impossible.
bool vb_ib_promotion_post(struct vb_ib_connection *connection);
bool vb_ib_promotion_receive(struct vb_ib_connection *connection, const void *bytes, size_t size);

// receive.c. Polling is true if anything came. Draining takes in all that had arrived by its call.
bool vb_ib_receives_poll(void);
void vb_ib_receives_drain(void);
void vb_ib_receive_datagram(struct vb_ib_ud *ud, const void *bytes, size_t size);

// finalize.c. Posting tells the peer whether we have finalised, if that has changed.
bool vb_ib_finalize_post(struct vb_ib_connection *connection);
void vb_ib_enter_phase(enum vb_phase phase);
bool vb_ib_is_drained(void);
void vb_ib_say_goodbye(void);
