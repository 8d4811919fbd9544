// Taking in messages: their credits, control messages and packets.
#include "ib/emulation.h"
#include "transport/multiplex.h"

// Fewer spent buffers than this wait for a poll that finds nothing else to do.
#define REFILL_FROM (VB_IB_RECEIVE_BATCH / 2)

static bool fits(const struct vb_ib_header *header, size_t size)
{
    return sizeof *header + header->size <= size;
}

static bool deliver_packets(struct vb_peer *from, const char *message, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        const struct vb_ib_header *header = (const void *)(message + offset);
        if (vb_unlikely(!fits(header, size - offset)))
            return false;
        offset += sizeof *header + vb_round_up(header->size, sizeof *header);
        vb_transport_deliver(vb_ib.deliver, from, header->kind, header + 1, header->size);
    }
    return true;
}

static void note_exit(struct vb_ib_connection *connection)
{
    connection->peer->has_finalized = true;
    vb_failure_set("exited. Check that it takes part in all that this rank expects of it.");
    vb_ib_connection_break(connection);
}

static void reject(struct vb_ib_connection *connection)
{
    vb_peer_reject(connection->peer, "a verbs message with an impossible size, kind or count");
    vb_ib_connection_follow_failure(connection);
    connection->is_muted = true;
}

static bool read_control(struct vb_ib_connection *connection, const struct vb_ib_header *header)
{
    if (header->kind == VB_IB_STRIPING)
        return vb_ib_stripe_receive(connection, header + 1, header->size);
    if (header->kind == VB_IB_CREDITS || header->kind > VB_IB_GOODBYE)
        return header->kind == VB_IB_CREDITS;
    connection->peer->has_finalized = header->kind != VB_IB_RESUMED;
    if (header->kind == VB_IB_GOODBYE)
        note_exit(connection);
    return true;
}

// The peer has seen all writes before a message that it has read. It may then finish and exit, and
// their own completions come too late, or never if an acknowledgement was lost.
static void take_credits(struct vb_ib_connection *connection, int credits)
{
    struct vb_ib_qp *qp = &connection->first;
    connection->credits += credits;
    connection->messages_read += credits;
    if (vb_unlikely(qp->flushed_writes < connection->covered.writes) &&
        connection->messages_read >= connection->covered.message)
        qp->flushed_writes = connection->covered.writes;
}

// False if it breaks the protocol.
static bool read_message(struct vb_ib_connection *connection, const char *message, size_t size)
{
    const struct vb_ib_header *header = (const void *)message;
    // A message may overtake the last step of the handshake, and tells as much.
    if (vb_unlikely(!connection->is_established))
        vb_ib_connection_become_ready(connection);
    if (connection->is_ready)
        take_credits(connection, header->credits);
    if (vb_unlikely(!fits(header, size) || connection->credits > connection->first.remote.credits))
        return false;
    if (vb_unlikely(header->is_control))
        return read_control(connection, header);
    bool is_whole = connection->is_muted || deliver_packets(connection->peer, message, size);
    connection->owed++;
    return is_whole;
}

static void take_in(struct vb_ib_receives *receives, const struct ibv_wc *completion)
{
    uint64_t id = completion->wr_id;
    struct vb_ib_connection *connection =
        vb_map_get(&receives->connections_by_qp, vb_key(completion->qp_num));
    if (receives->shared)
        receives->spent[receives->spent_count++] = id;
    if (vb_unlikely(!connection))
        return;
    if (vb_unlikely(completion->status != IBV_WC_SUCCESS)) {
        // A flush only follows from an error, which its own completion or event explains better.
        if (completion->status != IBV_WC_WR_FLUSH_ERR) {
            vb_ib_qp_fail_by_status(&connection->first, completion);
            vb_ib_connection_report(connection);
        }
        return;
    }
    const char *message = (char *)(uintptr_t)(id & ~VB_IB_BLOCK_MASK);
    if (vb_unlikely(!read_message(connection, message, completion->byte_len)))
        reject(connection);
    int error = receives->shared || connection->failure
                    ? 0
                    : vb_ib_receives_post(receives, connection, &id, 1);
    if (vb_unlikely(error))
        vb_ib_qp_fail_to_post(&connection->first, error);
    if (!vb_ib_return_credits(connection))
        vb_ib_connection_wait(connection);
}

static bool read_flow_message(struct vb_ib_datagram_end *end, const char *message, size_t size)
{
    const struct vb_ib_header *header = (const void *)message;
    struct vb_ib_connection *connection = end->connection;
    if (vb_unlikely(size < sizeof *header || !fits(header, size)))
        return false;
    vb_ib_count_flow_message(end, header, size);
    if (vb_likely(!header->is_control))
        return connection->is_muted || deliver_packets(connection->peer, message, size);
    switch (header->kind) {
    case VB_IB_PROMOTION:
        return vb_ib_promotion_receive(connection, header + 1, header->size);
    case VB_IB_REQUEST:
        return connection->is_muted || vb_ib_emulation_take_request(end, header + 1, header->size);
    case VB_IB_RESPONSE:
        return vb_ib_emulation_take_response(end, header + 1, header->size);
    default:
        return header->kind != VB_IB_STRIPING && read_control(connection, header);
    }
}

VB_COLD static void take_reset(struct vb_ib_connection *connection, unsigned flags)
{
    if (flags & VB_IB_FLOW_IS_GOODBYE) {
        note_exit(connection);
        return;
    }
    vb_failure_set(flags & VB_IB_FLOW_IS_REFUSAL
                       ? "it refused an access to its memory. A buffer or a window was probably "
                         "freed while it was in use. Check the program."
                       : "it has closed its end of the verbs connection, as after a failure of its "
                         "adapter. Look for its own message, and in \"dmesg\" on its host.");
    vb_ib_connection_break(connection);
    connection->has_lost_work |= (flags & VB_IB_FLOW_IS_REFUSAL) != 0;
}

void vb_ib_receive_datagram(struct vb_ib_ud *ud, const void *bytes, size_t size)
{
    const struct vb_ib_flow_header *datagram = bytes;
    struct vb_ib_datagram_end *end =
        size >= sizeof *datagram ? vb_map_get(&vb_ib_datagrams.ends_by_key, vb_key(datagram->key))
                                 : NULL;
    if (vb_unlikely(!end || end->queue_pair != ud || !end->route.handle))
        return;
    struct vb_ib_connection *connection = end->connection;
    if (vb_likely(!end->is_closed)) {
        if (vb_unlikely(!connection->is_established)) // It has overtaken the handshake's last step.
            vb_ib_datagram_end_establish(end);
        struct vb_ib_flow *flow = &end->flow;
        for (struct iovec message = vb_ib_flow_receive(flow, datagram, size); message.iov_base;
             message = vb_ib_flow_next_message(flow))
            flow->is_violated |=
                flow->is_violated || !read_flow_message(end, message.iov_base, message.iov_len);
        if (vb_unlikely(flow->is_violated))
            reject(connection);
        vb_ib_datagrams_keep_time(end);
    }
    if (vb_unlikely(datagram->flags & VB_IB_FLOW_IS_RESET))
        take_reset(connection, datagram->flags);
    else if (vb_unlikely(connection->failure))
        vb_ib_datagrams_send_reset(end, 0);
    else
        vb_ib_datagrams_post(end);
}

static int refill(struct vb_ib_receives *receives)
{
    int count = receives->spent_count;
    receives->spent_count = 0;
    return vb_ib_receives_post(receives, NULL, receives->spent, count);
}

static VB_ALWAYS_INLINE bool poll_rail(struct vb_ib_rail *rail)
{
    struct vb_ib_receives *receives = &rail->receives;
    int error = receives->spent_count >= REFILL_FROM ? refill(receives) : 0;
    struct ibv_wc completions[VB_IB_RECEIVE_BATCH];
    int room = VB_IB_RECEIVE_BATCH - receives->spent_count;
    int count = vb_ib_cq_poll(&receives->arrivals, completions, room);
    for (int at = 0; at < count; at++)
        take_in(receives, &completions[at]);
    // An urgent packet may lie deeper, its wake-up used already.
    if (vb_unlikely(count == room))
        vb_watch_note_work();
    if (count == 0 && receives->spent_count)
        error = refill(receives);
    if (vb_unlikely(receives->is_low) && count == 0 && !error)
        error = vb_ib_receives_ask_for_low_event(receives);
    if (vb_unlikely(error))
        vb_ib_rail_fail(rail, "refill the shared receive queue", error);
    return count > 0;
}

bool vb_ib_receives_poll(void)
{
    bool happened = false;
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++)
        if (rail->receives.arrivals.verbs)
            happened |= poll_rail(rail);
    for (int index = 0; vb_unlikely(vb_ib_datagrams.are_open) && index < vb_ib.rail_count; index++)
        if (vb_ib_datagrams.of_rail[index].verbs)
            happened |= vb_ib_ud_poll(&vb_ib_datagrams.of_rail[index]);
    return happened;
}

void vb_ib_receives_drain(void)
{
    int most = 0;
    for (int index = 0; index < vb_ib.rail_count; index++)
        most = (int)vb_max(most, vb_max(vb_ib.rails[index].receives.capacity,
                                        vb_ib_datagrams.of_rail[index].receive_depth));
    for (int left = most; left > 0 && vb_ib_receives_poll(); left -= REFILL_FROM)
        vb_ib_note_activity();
}
