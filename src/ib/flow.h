// A flow makes the datagrams between two processes reliable and ordered, in both directions. This
// is the protocol alone: its user moves the datagrams and keeps the time.
//
// A message is cut into numbered segments, which are kept until they are acknowledged. Every
// datagram says how far its sender has delivered. A report says also which later segments it holds,
// and which transmission it saw last: so a segment that left well before that one has been lost.
#pragma once

#include "util/pool.h"
#include <sys/uio.h>

#define VB_IB_FLOW_WINDOW 64 // The most segments in flight.
#define VB_IB_FLOW_MESSAGE_MAX (16 * VB_KIB)
#define VB_IB_FLOW_SMALL 64 // A message of up to this size takes no malloc.

enum vb_ib_flow_flags {
    VB_IB_FLOW_IS_NOTICE = 1,   // Nobody relies on its delivery.
    VB_IB_FLOW_ASKS_ACK = 2,    // The sender may soon have to wait for that.
    VB_IB_FLOW_ASKS_REPORT = 4, // It has been sent before.
    VB_IB_FLOW_IS_REPORT = 8,   // No segment, but a bit for each one after `acknowledged`.
    VB_IB_FLOW_IS_RESET = 16,   // With a report: its sender has closed the flow.
    VB_IB_FLOW_IS_GOODBYE = 32, // With a reset: in good order.
    VB_IB_FLOW_IS_REFUSAL = 64, // With a reset: because of a request for memory that it lacks.
};

// It travels.
struct vb_ib_flow_header {
    uint64_t key;          // Random, and chosen by the receiver.
    uint32_t sequence;     // Of this segment. In a report: the first that has never left.
    uint32_t acknowledged; // The first that the sender has not delivered.
    uint32_t message_size;
    uint16_t stamp; // Numbers the transmissions. In a report: the one that arrived last.
    uint16_t flags;
};
_Static_assert(sizeof(struct vb_ib_flow_header) == 24, "messages stay aligned");

struct vb_ib_segment {
    struct vb_ib_segment *next;
    uint32_t size;    // Of the datagram, which starts at `header`.
    bool is_lost;     // It is to be sent again.
    bool is_received; // But not delivered, since an earlier one is missing.
    struct vb_ib_flow_header header;
    char bytes[];
};

struct vb_ib_flow_report {
    struct vb_ib_flow_header header;
    uint64_t received;
};

// Any datagram carries an acknowledgement.
enum vb_ib_flow_debt {
    VB_IB_OWES_NOTHING,
    VB_IB_OWES_ACK_LATER,
    VB_IB_OWES_ACK_NOW,
    VB_IB_OWES_REPORT
};

struct vb_ib_flow {
    uint64_t far_key;
    uint32_t payload_max; // Of a segment.

    // Sending. The segments are one list, and `unsent` is the first that has never left.
    uint32_t next_sequence;
    struct vb_ib_segment *oldest, *unsent, **end;
    int queued, in_flight, lost;
    int window; // It halves once for all losses before `recovered_at`, and grows by each progress.
    uint32_t recovered_at;
    int since_asked;
    uint16_t stamp;
    bool has_progressed; // Segments have been acknowledged. The user clears it.

    // Receiving.
    bool is_violated; // The other end has broken the protocol.
    uint8_t debt;     // enum vb_ib_flow_debt
    uint16_t last_stamp;
    uint32_t expected;
    uint32_t outstanding;        // Segments from that one on that are known to have left.
    struct vb_ib_segment *early; // In order.
    char *assembly;              // The message that is being put together, or was just given out.
    uint32_t assembled, assembly_size;
};

// Of all flows together.
VB_EXTERN struct vb_ib_flows {
    int64_t kept_bytes, early_bytes;
    struct vb_pool small_segments;
} vb_ib_flows;

// What each of those sums may reach. A flow that keeps nothing can still send, so that paused peers
// stop no other.
#define VB_IB_FLOWS_BYTES (2 * VB_MIB)

void vb_ib_flow_init(struct vb_ib_flow *flow);

// Frees all that it holds, after which it only makes reports.
void vb_ib_flow_clear(struct vb_ib_flow *flow);

// Senders keep to this, but a flow takes any message. While a segment from the other end is missing
// they send one message at a time: it may tell them to stop, and acknowledgements still come.
static inline bool vb_ib_flow_has_room(const struct vb_ib_flow *flow, int segments_max)
{
    return flow->queued == 0 || (flow->queued < segments_max && !flow->outstanding &&
                                 vb_ib_flows.kept_bytes < VB_IB_FLOWS_BYTES);
}

// Whether it keeps anything but notices.
bool vb_ib_flow_is_relied_on(const struct vb_ib_flow *flow);

// Queues one segment, whose bytes the caller fills in.
static inline struct vb_ib_segment *vb_ib_flow_link(struct vb_ib_flow *flow,
                                                    struct vb_ib_segment *segment, uint32_t size,
                                                    uint32_t message_size, unsigned flags)
{
    segment->next = NULL;
    segment->size = sizeof segment->header + size;
    segment->is_lost = segment->is_received = false;
    segment->header.key = flow->far_key;
    segment->header.sequence = flow->next_sequence++;
    segment->header.message_size = message_size;
    segment->header.flags = flags;
    *flow->end = segment;
    flow->end = &segment->next;
    flow->unsent = flow->unsent ?: segment;
    flow->queued++;
    vb_ib_flows.kept_bytes += segment->size;
    return segment;
}

// Queues a message of up to VB_IB_FLOW_SMALL bytes, and gives room for that many.
static inline void *vb_ib_flow_add_small(struct vb_ib_flow *flow, uint32_t size, unsigned flags)
{
    struct vb_ib_segment *segment =
        vb_pool_get(&vb_ib_flows.small_segments, sizeof *segment + VB_IB_FLOW_SMALL);
    return vb_ib_flow_link(flow, segment, size, size, flags)->bytes;
}

// Queues a copy of any message that is not empty. `flags` are for its last segment.
void vb_ib_flow_add(struct vb_ib_flow *flow, const void *message, size_t size, unsigned flags);

static inline bool vb_ib_flow_can_send(const struct vb_ib_flow *flow)
{
    return flow->lost || (flow->unsent && flow->in_flight < flow->window);
}

struct vb_ib_segment *vb_ib_flow_take_lost(struct vb_ib_flow *flow);

// The segment to transmit next, if it can send.
static inline struct vb_ib_segment *vb_ib_flow_take(struct vb_ib_flow *flow)
{
    struct vb_ib_segment *segment = flow->unsent;
    if (vb_unlikely(flow->lost)) {
        segment = vb_ib_flow_take_lost(flow);
    } else {
        flow->unsent = segment->next;
        if (vb_unlikely(++flow->in_flight >= flow->window ||
                        ++flow->since_asked > flow->window / 4 ||
                        (vb_ib_flows.kept_bytes >= VB_IB_FLOWS_BYTES && !flow->unsent))) {
            segment->header.flags |= VB_IB_FLOW_ASKS_ACK;
            flow->since_asked = 0;
        }
    }
    segment->header.acknowledged = flow->expected;
    segment->header.stamp = ++flow->stamp;
    if (flow->debt != VB_IB_OWES_REPORT)
        flow->debt = VB_IB_OWES_NOTHING;
    return segment;
}

// Nothing has been acknowledged for too long. The oldest segment goes again, and the report on that
// shows whatever else is missing.
void vb_ib_flow_time_out(struct vb_ib_flow *flow);

// It pays any debt.
struct vb_ib_flow_report vb_ib_flow_report(struct vb_ib_flow *flow);

// Takes in a datagram of at least a header, which has the flow's key. Both give a message to
// deliver, which is good until the next call; or none, with a null address. Call the second until
// it gives none.
struct iovec vb_ib_flow_receive(struct vb_ib_flow *flow, const struct vb_ib_flow_header *datagram,
                                size_t size);
struct iovec vb_ib_flow_next_message(struct vb_ib_flow *flow);
