// The receiving end of a reliable connection: whether the two ends agree, and sends.
#include "strict.h"

void reply_to(const struct packet *request, enum ibv_wc_status status, const void *data,
              size_t size)
{
    struct packet *reply = packet_new((struct header){.kind = PACKET_REPLY,
                                                      .size = size,
                                                      .to_qp = request->header.from_qp,
                                                      .sequence = request->header.sequence,
                                                      .status = status,
                                                      .met_rnr_nak = request->header.met_rnr_nak});
    copy_last_to_first(reply->data, data, size);
    fabric_send(request->header.route.from.node, reply);
}

void refuse(struct packet *request, enum ibv_wc_status status)
{
    reply_to(request, status, NULL, 0);
    free(request);
}

void require_same_partition(const struct qp *qp, const struct header *header)
{
    uint16_t ours = pkey_at(qp->attr.pkey_index), theirs = header->settings.pkey;
    REQUIRE(((ours ^ theirs) & 0x7fff) == 0 && ((ours | theirs) & 0x8000), "pkey",
            "P_Keys %#x and %#x cannot talk: one must be a full member", ours, theirs);
}

static void compare_ends(const struct qp *qp, const struct header *header)
{
    const struct route *theirs = &header->route, *ours = &qp->route;
    const struct qp_settings *settings = &header->settings;
    REQUIRE(ours->to.node == theirs->from.node && ours->to.device == theirs->from.device &&
                qp->attr.dest_qp_num == header->from_qp,
            "wrong-peer", "queue pair %#x is connected to another than its sender", header->to_qp);
    REQUIRE(ours->gid_type == theirs->gid_type && ours->is_ipv4 == theirs->is_ipv4, "gid-type",
            "the two ends use GIDs of different types");
    REQUIRE(settings->mtu == qp->attr.path_mtu, "mtu", "the ends have path_mtu %d and %d",
            128 << settings->mtu, 128 << qp->attr.path_mtu);
    REQUIRE(settings->first_psn == qp->attr.rq_psn, "psn", "sq_psn %#x meets rq_psn %#x",
            settings->first_psn, qp->attr.rq_psn);
    REQUIRE(settings->max_rd_atomic <= qp->attr.max_dest_rd_atomic, "rd-atomic",
            "max_rd_atomic %d meets max_dest_rd_atomic %d", settings->max_rd_atomic,
            qp->attr.max_dest_rd_atomic);
    require_same_partition(qp, header);
}

void responder_take_request(struct packet *request)
{
    struct qp *qp = qp_find(request->header.to_qp);
    int device = request->header.route.to.device;
    if (qp && qp->state < IBV_QPS_RTR)
        note("a request came before queue pair %#x was in RTR", qp->verbs.qp_num);
    if (!qp || qp->state < IBV_QPS_RTR || qp->state == IBV_QPS_ERR || adapters[device].is_down ||
        qp->verbs.qp_type != IBV_QPT_RC || context_of(qp->verbs.context)->device != device) {
        refuse(request, IBV_WC_RETRY_EXC_ERR);
        return;
    }
    compare_ends(qp, &request->header);
    fifo_push(&qp->arrived, request);
    responder_advance(qp);
}

// The codes go up by halves and thirds: 10, 20, 30, 40, 60, 80, 120 microseconds and so on.
static int64_t rnr_wait(int code)
{
    return code == 1 ? 10 * MICROSECOND : (20 + code % 2 * 10) * MICROSECOND << (code / 2 - 1);
}

// Everything behind a request that finds no receive waits too.
static void stall(struct qp *qp)
{
    struct packet *request = fifo_first(&qp->arrived);
    request->header.met_rnr_nak = true;
    int retries = request->header.settings.rnr_retry;
    REQUIRE(qp->attr.min_rnr_timer != 0, "rnr-timer", "a sender is told to wait for 655 ms");
    if (retries == 7)
        return;
    if (!qp->stalled_since)
        qp->stalled_since = now();
    int64_t deadline = qp->stalled_since + retries * rnr_wait(qp->attr.min_rnr_timer);
    if (now() < deadline) {
        fabric_wake_at(deadline);
        return;
    }
    qp->has_lost_sequence = true;
    refuse(fifo_pop(&qp->arrived), IBV_WC_RNR_RETRY_EXC_ERR);
    while (qp->arrived.first)
        free(fifo_pop(&qp->arrived));
}

static void deliver(struct qp *qp, struct packet *request, struct receive *receive)
{
    const struct header *header = &request->header;
    struct ibv_wc wc = {.opcode = IBV_WC_RECV,
                        .byte_len = header->length,
                        .imm_data = header->immediate,
                        .wc_flags = header->opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM};
    if (header->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        struct header notice = *header;
        notice.size = 0;
        wc.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
        rdma_take_write(qp, request);
        request = packet_new(notice);
    } else if (header->size > receive->buffers.length || injected("receive_completion")) {
        refuse(request, IBV_WC_REM_INV_REQ_ERR);
        receive_complete(qp, receive, NULL, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR});
        qp_fail(qp);
        return;
    } else {
        reply_to(request, IBV_WC_SUCCESS, NULL, 0);
    }
    rdma_land_writes(qp);
    receive_complete(qp, receive, request, wc);
}

// False if it must wait.
static bool execute_first(struct qp *qp)
{
    struct packet *request = fifo_first(&qp->arrived);
    enum ibv_wr_opcode opcode = request->header.opcode;
    if (opcode != IBV_WR_SEND && opcode != IBV_WR_SEND_WITH_IMM && !rdma_is_allowed(qp, request)) {
        rdma_deny(qp, fifo_pop(&qp->arrived));
    } else if (opcode == IBV_WR_RDMA_WRITE) {
        rdma_take_write(qp, fifo_pop(&qp->arrived));
    } else if (returns_data(opcode)) {
        rdma_take_read_or_atomic(qp, fifo_pop(&qp->arrived));
    } else {
        struct receive *receive = receive_take(qp);
        if (!receive)
            return false;
        qp->stalled_since = 0;
        deliver(qp, fifo_pop(&qp->arrived), receive);
    }
    return true;
}

void responder_advance(struct qp *qp)
{
    while (qp->arrived.first && qp->has_lost_sequence)
        refuse(fifo_pop(&qp->arrived), IBV_WC_RETRY_EXC_ERR);
    while (qp->arrived.first && execute_first(qp))
        continue;
    if (qp->arrived.first)
        stall(qp);
    rdma_advance(qp);
}

void responder_stop(struct qp *qp)
{
    rdma_land_writes(qp);
    while (qp->slow_reads.first)
        refuse(fifo_pop(&qp->slow_reads), IBV_WC_RETRY_EXC_ERR);
    while (qp->arrived.first)
        refuse(fifo_pop(&qp->arrived), IBV_WC_RETRY_EXC_ERR);
    qp->stalled_since = 0;
    qp->has_lost_sequence = false;
}
