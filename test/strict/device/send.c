// ibv_post_send: what a work request must satisfy.
#include "strict.h"
#include <inttypes.h>

static void check_datagram(const struct work *work)
{
    enum ibv_wr_opcode opcode = work->wr.opcode;
    REQUIRE(opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM, "opcode",
            "UD has no opcode %d", opcode);
    REQUIRE(work->buffers.length <= 128u << profile.mtu, "datagram-size",
            "a datagram of %" PRIu64 " bytes is longer than the MTU", work->buffers.length);
}

static void check_atomic(const struct work *work)
{
    REQUIRE(profile.has_atomics, "no-atomics", "the device has said that it has no atomics");
    REQUIRE(work->buffers.count == 1 && work->buffers.length == 8 &&
                work->wr.wr.atomic.remote_addr % 8 == 0,
            "atomic-shape", "an atomic takes one SGE of 8 bytes, and an aligned remote address");
}

static void check_list(const struct qp *qp, const struct ibv_send_wr *wr)
{
    int most = (int)qp->attr.cap.max_send_sge;
    if (wr->opcode == IBV_WR_RDMA_READ && most > profile.max_read_sge)
        most = profile.max_read_sge;
    REQUIRE(wr->num_sge >= 0 && wr->num_sge <= most, "too-many-sges",
            "opcode %d has %d SGEs, and may have %d", wr->opcode, wr->num_sge, most);
}

static void check_work(const struct qp *qp, const struct work *work)
{
    enum ibv_wr_opcode opcode = work->wr.opcode;
    uint64_t length = work->buffers.length;
    REQUIRE(opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD, "opcode", "opcode %d is not modelled", opcode);
    // Each opcode has the flag of its own number.
    REQUIRE(qp->operations >> opcode & 1, "send-ops", "opcode %d is not in send_ops_flags", opcode);
    REQUIRE(length <= profile.max_message, "message-size",
            "%" PRIu64 " bytes are more than max_msg_sz", length);
    if (work->wr.send_flags & IBV_SEND_INLINE) {
        REQUIRE(!returns_data(opcode), "inline", "a read or an atomic cannot be inline");
        REQUIRE(work->buffers.count <= 1 || !profile.provider->inlines_one_sge, "inline",
                "this provider would send only the first of %d inline SGEs", work->buffers.count);
        REQUIRE(length <= qp->attr.cap.max_inline_data, "inline",
                "%" PRIu64 " bytes are inline, and %u may be", length,
                qp->attr.cap.max_inline_data);
    }
    if (qp->verbs.qp_type == IBV_QPT_UD)
        check_datagram(work);
    if (is_atomic(opcode))
        check_atomic(work);
    REQUIRE(!returns_data(opcode) || qp->attr.max_rd_atomic > 0 || qp->state == IBV_QPS_ERR,
            "rd-atomic", "a read or an atomic is posted with max_rd_atomic 0");
}

static void take_entry(struct qp *qp, struct work *work)
{
    uint64_t used = qp->queued.length + qp->in_flight.length + qp->finished.length + 1;
    uint32_t depth = qp->attr.cap.max_send_wr;
    REQUIRE(used <= depth, "send-queue-overflow",
            "all %u entries are in use; they are freed when a later completion is polled", depth);
    work->sequence = ++qp->posted;
    if (work->is_signalled)
        qp->last_signalled = work->sequence;
    REQUIRE(qp->posted - qp->last_signalled < depth || qp->state == IBV_QPS_ERR,
            "nothing-signalled", "all %u entries hold unsignalled work, so none will ever be freed",
            depth);
    cq_commit(qp->verbs.send_cq, 1);
    fifo_push(&qp->queued, work);
}

static void post_one(struct qp *qp, const struct ibv_send_wr *wr)
{
    REQUIRE(qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR, "qp-state",
            "a send is posted before RTS");
    check_list(qp, wr);
    bool is_inline = wr->send_flags & IBV_SEND_INLINE;
    struct work *work = allocate(sizeof *work);
    work->wr = *wr;
    work->is_signalled = qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED);
    buffers_claim(&work->buffers, is_inline ? NULL : qp->verbs.pd, wr->sg_list, wr->num_sge,
                  returns_data(wr->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0);
    check_work(qp, work);
    if (qp->verbs.qp_type == IBV_QPT_UD) {
        work->ah = (struct ah *)wr->wr.ud.ah;
        work->ah->users++;
    }
    take_entry(qp, work);
    if (is_inline) {
        raise_to(&totals.largest_inline[wr->opcode], work->buffers.length);
        work->request = request_for(qp, work);
    } else if (is_atomic(wr->opcode) && injected("atomic_result")) {
        work->loses_result = true;
    } else if (returns_data(wr->opcode)) {
        buffers_poison(&work->buffers, UINT64_MAX);
    } else {
        work->checksum = buffers_checksum(&work->buffers);
        work->has_checksum = true;
    }
}

int send_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    ENTER_ALONE(solitude_of(qp->pd));
    struct qp *model = (struct qp *)qp;
    if (!model->queued.first && model->paused_until != INT64_MAX)
        model->paused_until = maybe_later(16);
    for (; wr && !injected("ibv_post_send"); wr = wr->next)
        post_one(model, wr);
    if (qp->qp_type == IBV_QPT_RC)
        inject_events(model);
    qp_advance(model);
    if (!wr)
        return 0;
    *bad = wr;
    return ENOMEM;
}
