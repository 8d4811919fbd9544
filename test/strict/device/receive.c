// Receive queues, shared or a queue pair's own.
#include "strict.h"

#define POISONED_BYTES 1024 // Of each SGE. Whole buffers would take most of a test's time.

static struct srq *srq_of(struct ibv_srq *srq)
{
    return (struct srq *)srq;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    ENTER();
    struct ibv_srq_attr *attr = &srq_init_attr->attr;
    if (!profile.max_srq_wr)
        return null_with(EOPNOTSUPP);
    if (attr->max_wr < 1 || attr->max_wr > (uint32_t)profile.max_srq_wr ||
        attr->max_sge > (uint32_t)profile.max_sge)
        return null_with(EINVAL);
    size_t ring_bytes = profile.provider->srq_bytes(attr);
    if (injected(__func__) || !pin(ring_bytes))
        return null_with(ENOMEM);
    struct srq *srq = allocate(sizeof *srq);
    srq->verbs = (struct ibv_srq){
        .context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
    srq->queue = (struct receive_queue){.max_wr = attr->max_wr, .max_sge = attr->max_sge};
    srq->ring_bytes = ring_bytes;
    attr->srq_limit = 0;
    trace("srq", pd->context, "size=%u sges=%u ring=%zu", attr->max_wr, attr->max_sge, ring_bytes);
    pd_of(pd)->children++;
    return &srq->verbs;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    ENTER();
    REQUIRE(!(srq_attr_mask & IBV_SRQ_MAX_WR), "srq-resize", "a shared receive queue is resized");
    if (srq_attr->srq_limit > srq_of(srq)->queue.max_wr || injected(__func__))
        return errno = EINVAL;
    if (srq_attr_mask & IBV_SRQ_LIMIT)
        srq_of(srq)->limit = srq_attr->srq_limit;
    return 0;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
    ENTER();
    const struct receive_queue *queue = &srq_of(srq)->queue;
    *srq_attr = (struct ibv_srq_attr){queue->max_wr, queue->max_sge, srq_of(srq)->limit};
    return injected(__func__) ? errno = EIO : 0;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    ENTER();
    struct receive_queue *queue = &srq_of(srq)->queue;
    REQUIRE(srq_of(srq)->users == 0, "leak", "an SRQ is destroyed before its queue pairs");
    REQUIRE(srq_of(srq)->unacknowledged == 0, "unacknowledged",
            "destroying this SRQ would wait for ever");
    while (queue->posted.first)
        receive_retire(fifo_pop(&queue->posted), false);
    event_queue_purge(&context_of(srq->context)->events, srq);
    unpin(srq_of(srq)->ring_bytes);
    pd_of(srq->pd)->children--;
    free(srq);
    return injected(__func__) ? errno = EIO : 0;
}

void srq_attach(struct ibv_srq *srq, struct ibv_cq *cq)
{
    struct receive_queue *queue = &srq_of(srq)->queue;
    if (srq_of(srq)->users++ == 0) {
        queue->cq = cq;
        cq_commit(cq, (int)queue->used);
    }
    REQUIRE(queue->cq == cq, "usage", "this model gives an SRQ only one completion queue");
}

void srq_detach(struct ibv_srq *srq)
{
    struct receive_queue *queue = &srq_of(srq)->queue;
    if (--srq_of(srq)->users == 0) {
        cq_commit(queue->cq, -(int)queue->used);
        queue->cq = NULL;
    }
}

static void post_one(struct receive_queue *queue, struct ibv_pd *pd, const struct ibv_recv_wr *wr)
{
    REQUIRE(queue->used < queue->max_wr, "receive-queue-overflow",
            "all %u entries are in use; one is freed when its completion is polled", queue->max_wr);
    REQUIRE((uint32_t)wr->num_sge <= queue->max_sge, "too-many-sges",
            "a receive has %d SGEs, and its queue takes %u", wr->num_sge, queue->max_sge);
    struct receive *receive = allocate(sizeof *receive);
    receive->id = wr->wr_id;
    receive->queue = queue;
    buffers_claim(&receive->buffers, pd, wr->sg_list, wr->num_sge, IBV_ACCESS_LOCAL_WRITE);
    buffers_poison(&receive->buffers, POISONED_BYTES);
    fifo_push(&queue->posted, receive);
    queue->used++;
    if (queue->cq)
        cq_commit(queue->cq, 1);
}

static int post_list(const char *point, struct receive_queue *queue, struct ibv_pd *pd,
                     struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    for (; wr && !injected(point); wr = wr->next)
        post_one(queue, pd, wr);
    if (!wr)
        return 0;
    *bad = wr;
    return ENOMEM;
}

int receive_post(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    ENTER_ALONE(solitude_of(qp->pd));
    REQUIRE(!qp->srq && ((struct qp *)qp)->state != IBV_QPS_RESET, "qp-state",
            "a receive is posted to a queue pair that has an SRQ or is in RESET");
    int error = post_list("ibv_post_recv", &((struct qp *)qp)->receives, qp->pd, wr, bad);
    qp_advance((struct qp *)qp);
    return error;
}

int receive_post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    ENTER_ALONE(solitude_of(srq->pd));
    bool was_empty = !srq_of(srq)->queue.posted.first;
    int error = post_list("ibv_post_srq_recv", &srq_of(srq)->queue, srq->pd, wr, bad);
    raise_to(&totals.srq_posted, srq_of(srq)->queue.posted.length);
    if (was_empty)
        qp_each(qp_advance);
    return error;
}

struct receive *receive_take(struct qp *qp)
{
    struct srq *srq = srq_of(qp->verbs.srq);
    if (!srq)
        return fifo_pop(&qp->receives.posted);
    struct receive *receive = srq->is_broken ? NULL : fifo_pop(&srq->queue.posted);
    if ((uint32_t)srq->queue.posted.length < srq->limit) {
        srq->limit = 0;
        raise_event(srq->verbs.context, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
    }
    return receive;
}

void receive_complete(struct qp *qp, struct receive *receive, struct packet *message,
                      struct ibv_wc wc)
{
    receive->message = message;
    if (!message)
        buffers_release(&receive->buffers);
    wc.wr_id = receive->id;
    cq_add(qp->verbs.recv_cq, &(struct completion){.wc = wc, .qp = qp, .receive = receive},
           message && message->header.is_solicited);
}

void receive_retire(struct receive *receive, bool deliver)
{
    if (deliver && receive->message)
        buffers_scatter(&receive->buffers, receive->message->data, receive->message->header.size);
    buffers_release(&receive->buffers);
    receive->queue->used--;
    if (receive->queue->cq)
        cq_commit(receive->queue->cq, -1);
    free(receive->message);
    free(receive);
}

void receives_flush(struct qp *qp)
{
    for (struct receive *receive; (receive = fifo_pop(&qp->receives.posted));)
        receive_complete(qp, receive, NULL, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR});
}
