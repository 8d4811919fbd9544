// A work request's life after it is posted: sent, answered, completed in order, and at last retired
// when a completion at or after it is polled.
#include "strict.h"

#define LONGEST_RETRYING SECOND

// No program can notice this but by its data, so it is no point for a sweep.
static void spoil_if_told(struct packet *packet)
{
    if (packet->header.size >= 4096 && !getenv("STRICT_CENSUS") && injected("wrong_byte"))
        packet->data[packet->header.size / 2] ^= 0xff;
}

struct packet *request_for(const struct qp *qp, const struct work *work)
{
    const struct ibv_send_wr *wr = &work->wr;
    struct header header = {.kind = PACKET_REQUEST,
                            .size = returns_data(wr->opcode) ? 0 : work->buffers.length,
                            .route = qp->route,
                            .from_qp = qp->verbs.qp_num,
                            .to_qp = qp->attr.dest_qp_num,
                            .sequence = work->sequence,
                            .opcode = wr->opcode,
                            .is_solicited = wr->send_flags & IBV_SEND_SOLICITED,
                            .immediate = wr->imm_data,
                            .length = work->buffers.length,
                            .settings = {qp->attr.path_mtu, qp->attr.sq_psn,
                                         pkey_at(qp->attr.pkey_index), qp->attr.max_rd_atomic,
                                         qp->attr.rnr_retry}};
    if (work->ah) {
        header.kind = PACKET_DATAGRAM;
        header.route = work->ah->route;
        header.to_qp = wr->wr.ud.remote_qpn;
        header.key = wr->wr.ud.remote_qkey >> 31 ? qp->attr.qkey : wr->wr.ud.remote_qkey;
    } else if (is_atomic(wr->opcode)) {
        header.address = wr->wr.atomic.remote_addr;
        header.key = wr->wr.atomic.rkey;
        header.compare_add = wr->wr.atomic.compare_add;
        header.swap = wr->wr.atomic.swap;
    } else {
        header.address = wr->wr.rdma.remote_addr;
        header.key = wr->wr.rdma.rkey;
    }
    struct packet *request = packet_new(header);
    if (header.size)
        buffers_gather(&work->buffers, request->data);
    spoil_if_told(request);
    return request;
}

static void check_source(const struct work *work)
{
    REQUIRE(!work->has_checksum || buffers_checksum(&work->buffers) == work->checksum,
            "source-changed", "the source of work request %#llx changed before it completed",
            (unsigned long long)work->wr.wr_id);
}

static void let_go(struct work *work)
{
    buffers_release(&work->buffers);
    work->has_checksum = false;
    if (work->ah)
        work->ah->users--;
    work->ah = NULL;
}

static void show_result(struct work *work)
{
    if (work->reply && !work->loses_result)
        buffers_scatter(&work->buffers, work->reply->data, work->reply->header.size);
    let_go(work);
}

static void work_free(struct qp *qp, struct work *work)
{
    let_go(work);
    cq_commit(qp->verbs.send_cq, -1);
    free(work->request);
    free(work->reply);
    free(work);
}

static void finish(struct qp *qp, struct work *work, enum ibv_wc_status status)
{
    static const enum ibv_wc_opcode opcodes[] = {[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_SEND] = IBV_WC_SEND,
                                                 [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
                                                 [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
                                                 [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
                                                 [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD};
    struct ibv_wc wc = {.wr_id = work->wr.wr_id,
                        .status = status,
                        .opcode = opcodes[work->wr.opcode],
                        .byte_len = returns_data(work->wr.opcode) ? work->buffers.length : 0};
    if (status != IBV_WC_SUCCESS)
        let_go(work);
    fifo_push(&qp->finished, work);
    if (work->is_signalled || status != IBV_WC_SUCCESS)
        cq_add(qp->verbs.send_cq,
               &(struct completion){.wc = wc, .qp = qp, .sequence = work->sequence}, false);
}

static void answer_locally(struct work *work, enum ibv_wc_status status)
{
    work->reply = packet_new((struct header){.status = status});
}

static bool is_cut_off(const struct qp *qp)
{
    return adapters[qp->route.from.device].is_down || fabric_has_lost(qp->route.to.node);
}

static void transmit(struct qp *qp, struct work *work)
{
    struct packet *request = work->request ? work->request : request_for(qp, work);
    work->request = NULL;
    qp->reads_in_flight += returns_data(work->wr.opcode);
    fifo_push(&qp->in_flight, work);
    if (work->ah) {
        datagram_send(request);
        answer_locally(work, IBV_WC_SUCCESS);
    } else if (injected("send_completion")) {
        free(request);
        answer_locally(work, IBV_WC_RETRY_EXC_ERR);
        qp->paused_until = INT64_MAX;
    } else if (injected("stall") || (is_atomic(work->wr.opcode) && injected("atomic_stall"))) {
        free(request);
        qp->paused_until = INT64_MAX;
    } else if (is_cut_off(qp)) {
        free(request);
    } else {
        fabric_send(qp->route.to.node, request);
    }
}

static bool may_transmit(const struct qp *qp, const struct work *work)
{
    if (qp->reads_in_flight > 0 && (work->wr.send_flags & IBV_SEND_FENCE))
        return false;
    if (returns_data(work->wr.opcode) && qp->reads_in_flight == qp->attr.max_rd_atomic)
        return false;
    if (qp->paused_until == 0 || qp->paused_until <= now())
        return true;
    fabric_wake_at(qp->paused_until);
    return false;
}

static void finish_answered(struct qp *qp)
{
    for (struct work *work; (work = fifo_first(&qp->in_flight)) && work->reply;) {
        fifo_pop(&qp->in_flight);
        qp->reads_in_flight -= returns_data(work->wr.opcode);
        finish(qp, work, work->reply->header.status);
        if (work->reply->header.status != IBV_WC_SUCCESS)
            qp_fail(qp);
    }
}

// An idle queue pair notices nothing.
static void give_up_on_lost_peer(struct qp *qp)
{
    struct work *work = fifo_first(&qp->in_flight);
    if (!work || !is_cut_off(qp))
        return;
    if (!qp->gives_up_at) {
        int64_t retrying = ((int64_t)4096 << qp->attr.timeout) * (qp->attr.retry_cnt + 1);
        qp->gives_up_at = now() + (retrying < LONGEST_RETRYING ? retrying : LONGEST_RETRYING);
    }
    if (now() < qp->gives_up_at) {
        fabric_wake_at(qp->gives_up_at);
        return;
    }
    answer_locally(work, IBV_WC_RETRY_EXC_ERR);
    finish_answered(qp);
}

void requester_advance(struct qp *qp)
{
    finish_answered(qp);
    for (struct work *work; (work = fifo_first(&qp->queued)) && may_transmit(qp, work);) {
        transmit(qp, fifo_pop(&qp->queued));
        finish_answered(qp);
    }
    give_up_on_lost_peer(qp);
}

void requester_take_reply(struct packet *reply)
{
    struct qp *qp = qp_find(reply->header.to_qp);
    struct work *work = qp ? fifo_first(&qp->in_flight) : NULL;
    while (work && work->sequence != reply->header.sequence)
        work = (struct work *)work->link.next;
    if (!work || work->reply) {
        free(reply);
        return;
    }
    totals.rnr_naks += reply->header.met_rnr_nak;
    spoil_if_told(reply);
    work->reply = reply;
    requester_advance(qp);
}

void requester_retire(struct qp *qp, uint64_t sequence)
{
    for (struct work *work; (work = fifo_first(&qp->finished)) && work->sequence <= sequence;) {
        check_source(work);
        show_result(work);
        work_free(qp, fifo_pop(&qp->finished));
    }
}

// A failed queue pair touches no memory any more, so its user may let go of everything.
void requester_flush(struct qp *qp)
{
    for (struct link *link = qp->finished.first; link; link = link->next)
        show_result((struct work *)link);
    while (qp->in_flight.first)
        finish(qp, fifo_pop(&qp->in_flight), IBV_WC_WR_FLUSH_ERR);
    while (qp->queued.first)
        finish(qp, fifo_pop(&qp->queued), IBV_WC_WR_FLUSH_ERR);
}

void requester_discard(struct qp *qp)
{
    struct fifo *stages[] = {&qp->queued, &qp->in_flight, &qp->finished};
    for (int stage = 0; stage < 3; stage++)
        while (stages[stage]->first)
            work_free(qp, fifo_pop(stages[stage]));
    qp->last_signalled = qp->posted;
    qp->reads_in_flight = 0;
    qp->paused_until = qp->gives_up_at = 0;
}
