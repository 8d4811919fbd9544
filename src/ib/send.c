// Sending packets. A burst is what the application sends without waiting in between. Its first
// packets to a peer leave at once. Further small ones gather, and leave together when it ends: but
// only in a program whose bursts have been ending promptly, not with a computation.
#include "ib/connect.h"
#include "ib/ib.h"
#include "transport/burst.h"
#include "util/setting.h"
#include <limits.h>
#include <string.h>

#define HEADER sizeof(struct vb_ib_header)
#define SMALL_PACKET 1088 // 1 KiB and an envelope.

static int64_t coalesce_after = 8;
VB_SETTING(coalesce_after, "IB_COALESCE_AFTER", VB_INTEGER, .max = 1024,
           .help = "After this many nonblocking sends to a peer with no wait in between, further "
                   "small ones may gather, and leave together at the next wait. With 0, none do.");

static uint64_t sends, coalesced, credit_stalls, queue_stalls;
VB_COUNTER(sends, "ib_sends", VB_EVENTS, "Verbs sends, each of one or more packets.");
VB_COUNTER(coalesced, "ib_coalesced_packets", VB_EVENTS,
           "Packets that were held back to share a send.");
VB_COUNTER(credit_stalls, "ib_credit_stalls", VB_EVENTS,
           "Times that sending to a peer used its last credit.");
VB_COUNTER(queue_stalls, "ib_queue_stalls", VB_EVENTS,
           "Tries to send that found the send queue full, or no free buffer.");

static struct vb_ib_connection *burst; // Those that have been sent to since the application waited.
static int hold_at;
static struct vb_burst_timing timing; // From when a connection reaches `hold_at`.

// Inline data needs no registration, so a short packet's request can be kept ready.
struct vb_ib_short vb_ib_short;
static struct ibv_sge short_data = {.addr = (uintptr_t)&vb_ib_short};
static struct ibv_send_wr short_send = {
    .opcode = IBV_WR_SEND, .sg_list = &short_data, .num_sge = 1, .send_flags = IBV_SEND_INLINE};

void vb_ib_bursts_reset(void)
{
    hold_at = coalesce_after ? (int)coalesce_after : INT_MAX;
    burst = NULL;
}

static struct vb_ib_header *header_at(struct vb_ib_bounce *buffer, size_t offset)
{
    return (struct vb_ib_header *)(buffer->bytes + offset);
}

static void send_message(struct vb_ib_connection *connection, uint32_t size, bool urgent)
{
    vb_assert(connection->credits > 0 || connection->failure);
    sends++;
    // The last credit wakes the peer, since we may now have to wait for it.
    bool is_last = --connection->credits == 0;
    credit_stalls += is_last;
    const struct vb_ib_qp *qp = &connection->first;
    if (vb_unlikely(qp->writes != connection->covered.writes)) {
        connection->covered.writes = qp->writes;
        connection->covered.message =
            connection->messages_read + qp->remote.credits - connection->credits;
    }
    vb_ib_post_message(connection, size, urgent || is_last ? IBV_SEND_SOLICITED : 0,
                       VB_IB_FOR_USER);
}

static bool release_held(struct vb_ib_connection *connection)
{
    if (!vb_ib_qp_has_room(&connection->first))
        vb_ib_works_reap_early();
    if (!connection->is_ready || !vb_ib_qp_has_room(&connection->first)) {
        vb_ib_connection_wait(connection);
        return false;
    }
    vb_ib_bounce_give(connection->held); // Which makes it the first free one.
    connection->held = NULL;
    send_message(connection, connection->held_size, connection->held_is_urgent);
    return true;
}

static inline void join_burst(struct vb_ib_connection *connection)
{
    if (connection->burst_length++ == 0) {
        connection->next_in_burst = burst;
        burst = connection;
        atomic_store_explicit(&vb_burst_is_open, true, memory_order_relaxed);
    }
}

void vb_ib_end_burst(void)
{
    vb_burst_end_timing(&timing, sends + coalesced);
    for (; burst; burst = burst->next_in_burst) {
        burst->burst_length = 0;
        burst->is_gathering = false;
        if (burst->held)
            release_held(burst);
    }
}

void vb_ib_gather(struct vb_peer *peer)
{
    struct vb_ib_connection *connection = peer->ib;
    if (!connection)
        return;
    join_burst(connection);
    connection->is_gathering = coalesce_after > 0;
    if (connection->is_gathering)
        connection->burst_length = hold_at;
}

VB_NOINLINE static void *reserve_slowly(struct vb_peer *peer)
{
    struct vb_ib_connection *connection = vb_ib_connect(peer);
    if (connection->is_flowing)
        return vb_ib_flow_has_room(&connection->datagrams->flow, VB_IB_FLOW_WINDOW)
                   ? vb_ib_staged.bytes
                   : NULL;
    if (connection->held && !release_held(connection))
        return NULL;
    if (connection->credits > 0 && !vb_ib_can_post(connection))
        vb_ib_works_reap_early();
    if (connection->credits == 0)
        return NULL;
    if (!vb_ib_can_post(connection)) {
        queue_stalls++;
        return NULL;
    }
    return vb_ib.free_buffers->bytes + HEADER;
}

void *vb_ib_reserve(struct vb_peer *peer, size_t size)
{
    struct vb_ib_connection *connection = peer->ib;
    if (vb_likely(connection && !connection->held && connection->credits > 0 &&
                  vb_ib_can_post(connection)))
        return vb_ib.free_buffers->bytes + HEADER;
    if (connection && connection->held && connection->is_ready &&
        connection->held_size + HEADER + size <= VB_IB_MESSAGE_MAX)
        return connection->held->bytes + connection->held_size + HEADER;
    return reserve_slowly(peer);
}

static void add_to_held(struct vb_ib_connection *connection, vb_wire_kind kind, size_t size,
                        bool urgent)
{
    if (!connection->held) {
        connection->held = vb_ib_bounce_take();
        connection->held_size = 0;
        connection->held_is_urgent = false;
    }
    *header_at(connection->held, connection->held_size) =
        (struct vb_ib_header){.size = size, .kind = kind};
    connection->held_size += HEADER + vb_round_up(size, HEADER);
    connection->held_is_urgent |= urgent;
}

static void release_and_start_timing(struct vb_ib_connection *connection)
{
    int64_t before = vb_now();
    release_held(connection);
    vb_burst_start_timing(&timing, before, sends + coalesced);
}

VB_NOINLINE static void commit_in_burst(struct vb_ib_connection *connection, vb_wire_kind kind,
                                        size_t size, bool urgent)
{
    add_to_held(connection, kind, size, urgent);
    if (!timing.start && !connection->is_gathering) {
        release_and_start_timing(connection);
        return;
    }
    bool may_wait = !urgent && size <= SMALL_PACKET && connection->burst_length > hold_at;
    if (may_wait && (connection->is_gathering || vb_burst_may_hold(&timing))) {
        coalesced++;
        vb_ib_connection_wait(connection); // For the progress thread, should no wait come.
    } else {
        release_held(connection);
    }
}

VB_NOINLINE static void commit_to_flow(struct vb_ib_datagram_end *end, vb_wire_kind kind,
                                       size_t size)
{
    sends++;
    vb_ib_staged.header = (struct vb_ib_header){.size = size, .kind = kind};
    vb_ib_datagrams_count_traffic(end, HEADER + size);
    vb_ib_datagrams_send(end, &vb_ib_staged, HEADER + size, 0);
}

void vb_ib_commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent)
{
    struct vb_ib_connection *connection = peer->ib;
    if (vb_unlikely(connection->is_flowing)) {
        commit_to_flow(connection->datagrams, kind, size);
        return;
    }
    join_burst(connection);
    if (connection->held || connection->burst_length >= hold_at) {
        commit_in_burst(connection, kind, size, urgent);
        return;
    }
    *header_at(vb_ib.free_buffers, 0) = (struct vb_ib_header){.size = size, .kind = kind};
    send_message(connection, HEADER + size, urgent);
}

// False unless it can leave at once.
static bool send_short_to_flow(struct vb_ib_datagram_end *end, vb_wire_kind kind, uint32_t size)
{
    struct vb_ib_flow *flow = &end->flow;
    if (vb_unlikely(flow->queued >= flow->window || flow->unsent || flow->lost ||
                    !vb_ib_flow_has_room(flow, VB_IB_FLOW_WINDOW) ||
                    !vb_ib_ud_has_room(end->queue_pair) || vb_ib.phase != VB_PHASE_RUNNING))
        return false;
    struct vb_ib_header *header = vb_ib_flow_add_small(flow, HEADER + size, 0);
    *header = (struct vb_ib_header){.size = size, .kind = kind};
    memcpy(header + 1, vb_ib_short.packet, VB_PACKET_SHORT);
    sends++;
    vb_ib_datagrams_transmit(end);
    vb_ib_datagrams_count_traffic(end, 0);
    return true;
}
_Static_assert(sizeof vb_ib_short <= VB_IB_FLOW_SMALL, "a short packet is a small message");

VB_NOINLINE static bool send_short_as_any(struct vb_peer *peer, vb_wire_kind kind, uint32_t size)
{
    if (peer->ib && peer->ib->is_flowing && send_short_to_flow(peer->ib->datagrams, kind, size))
        return true;
    // Room for the longest, which is quicker to copy than an exact size.
    void *room = vb_ib_reserve(peer, VB_PACKET_SHORT);
    if (room) {
        memcpy(room, vb_ib_short.packet, VB_PACKET_SHORT);
        vb_ib_commit(peer, kind, size, false);
    }
    return room;
}

// What send_message() counts and writes, when nothing is left to decide.
static VB_ALWAYS_INLINE void prepare_short(struct vb_ib_connection *connection, vb_wire_kind kind,
                                           uint32_t size)
{
    struct vb_ib_header *header = &vb_ib_short.header;
    header->size = size;
    header->kind = kind;
    header->credits = connection->owed;
    short_data.length = HEADER + size;
    connection->owed = 0;
    connection->credits--;
    join_burst(connection);
    sends++;
}

VB_NOINLINE static bool send_short_signalled(struct vb_peer *peer, vb_wire_kind kind, uint32_t size)
{
    struct vb_ib_connection *connection = peer->ib;
    if (!vb_ib_qp_has_room(&connection->first))
        return send_short_as_any(peer, kind, size);
    prepare_short(connection, kind, size);
    vb_ib_qp_post(&connection->first, &short_send, VB_IB_FOR_USER, NULL);
    short_send.send_flags = IBV_SEND_INLINE;
    return true;
}

bool vb_ib_send_short(struct vb_peer *peer, vb_wire_kind kind, uint32_t size)
{
    struct vb_ib_connection *connection = peer->ib;
    if (vb_unlikely(!connection || connection->held || connection->credits <= 1 ||
                    connection->burst_length + 1 >= hold_at ||
                    (uint32_t)HEADER + size > connection->first.inline_max))
        return send_short_as_any(peer, kind, size);
    struct vb_ib_qp *qp = &connection->first;
    if (vb_unlikely(vb_ib_qp_must_signal(qp)))
        return send_short_signalled(peer, kind, size);
    prepare_short(connection, kind, size);
    short_send.wr_id = (uintptr_t)qp | VB_IB_FOR_USER;
    vb_ib_qp_post_send(qp, &short_send);
    return true;
}

bool vb_ib_packets_post(struct vb_ib_connection *connection)
{
    return connection->is_flowing ||
           ((!connection->held || release_held(connection)) && vb_ib_return_credits(connection));
}
