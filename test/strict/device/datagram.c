// Unreliable datagrams, which are lost, doubled and reordered.
#include "strict.h"

static struct fifo delayed;

// After the start, faults come in spells. Each loss costs a time-out, so at a steady rate a test of
// many round trips would take hours.
static bool befalls(int one_in)
{
    bool is_spell = totals.datagrams < 1000 || totals.datagrams % 2000 < 100;
    return one_in && is_spell && random_below(one_in) == 0;
}

// Now and then one comes so late that its sender has sent it again.
static int64_t delay(void)
{
    if (!befalls(datagram_faults / 2))
        return 0;
    int64_t longest = delays == DELAYS_ALWAYS || befalls(16) ? 20 * MILLISECOND : 200 * MICROSECOND;
    return longest / 2 + (int64_t)random_below(longest / 2);
}

static void send_now_or_later(struct packet *packet)
{
    int64_t late_by = delay();
    if (!late_by) {
        fabric_send(packet->header.route.to.node, packet);
        return;
    }
    packet->due = now() + late_by;
    fifo_push(&delayed, packet);
    fabric_wake_at(packet->due);
}

void datagram_send(struct packet *packet)
{
    totals.datagrams++;
    if (befalls(datagram_faults) || injected("datagram") ||
        adapters[packet->header.route.from.device].is_down) {
        free(packet);
        return;
    }
    if (befalls(datagram_faults)) {
        struct packet *twin = packet_new(packet->header);
        memcpy(twin->data, packet->data, packet->header.size);
        send_now_or_later(twin);
    }
    send_now_or_later(packet);
}

void datagrams_advance(void)
{
    struct fifo all = fifo_take_all(&delayed);
    for (struct packet *packet; (packet = fifo_pop(&all));) {
        if (packet->due <= now()) {
            fabric_send(packet->header.route.to.node, packet);
        } else {
            fabric_wake_at(packet->due);
            fifo_push(&delayed, packet);
        }
    }
}

// RoCE v2 over IPv4 puts an IP header in the last 20 bytes; the rest means nothing.
static void write_grh(unsigned char *grh, const struct route *route)
{
    union ibv_gid from = gid_of(route->from, route->is_ipv4),
                  to = gid_of(route->to, route->is_ipv4);
    memset(grh, 0xdb, GRH_SIZE);
    if (route->is_ipv4 && route->gid_type == IBV_GID_TYPE_ROCE_V2) {
        grh[20] = 0x45;
        memcpy(grh + 32, from.raw + 12, 4);
        memcpy(grh + 36, to.raw + 12, 4);
    } else if (route->has_grh) {
        grh[0] = 0x60;
        memcpy(grh + offsetof(struct ibv_grh, sgid), from.raw, sizeof from);
        memcpy(grh + offsetof(struct ibv_grh, dgid), to.raw, sizeof to);
    }
}

static void deliver(struct qp *qp, const struct packet *packet, struct receive *receive)
{
    struct header header = packet->header;
    header.size += GRH_SIZE;
    if (header.size > receive->buffers.length) {
        receive_complete(qp, receive, NULL, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR});
        qp_fail(qp);
        return;
    }
    struct packet *message = packet_new(header);
    write_grh(message->data, &header.route);
    memcpy(message->data + GRH_SIZE, packet->data, packet->header.size);
    unsigned flags = (header.route.has_grh ? IBV_WC_GRH : 0) |
                     (header.opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM);
    receive_complete(qp, receive, message,
                     (struct ibv_wc){.opcode = IBV_WC_RECV,
                                     .byte_len = header.size,
                                     .imm_data = header.immediate,
                                     .src_qp = header.from_qp,
                                     .wc_flags = flags,
                                     .slid = lid_of(header.route.from)});
}

void datagram_take(struct packet *packet)
{
    const struct header *header = &packet->header;
    struct qp *qp = qp_find(header->to_qp);
    int device = header->route.to.device;
    if (qp && qp->verbs.qp_type == IBV_QPT_UD && qp->attr.qkey == header->key &&
        (qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS) && !adapters[device].is_down &&
        context_of(qp->verbs.context)->device == device && header->size <= 128u << profile.mtu) {
        require_same_partition(qp, header);
        struct receive *receive = receive_take(qp);
        if (receive)
            deliver(qp, packet, receive);
        else
            totals.overruns++;
    }
    free(packet);
}
