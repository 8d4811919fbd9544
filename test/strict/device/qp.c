// Making, finding, failing and destroying queue pairs.
#include "strict.h"

#define INDEX_BITS 15

// A number is an index, and above it a generation. Nodes use the same numbers, as real hosts do.
static struct qp *table[1 << INDEX_BITS];
static uint32_t table_size, generation;

static struct qp **entry_of(uint32_t number)
{
    return &table[number % (1 << INDEX_BITS)];
}

struct qp *qp_find(uint32_t number)
{
    struct qp *qp = *entry_of(number);
    return qp && qp->verbs.qp_num == number ? qp : NULL;
}

void qp_each(void (*visit)(struct qp *qp))
{
    for (uint32_t index = 0; index < table_size; index++)
        if (table[index])
            visit(table[index]);
}

static uint32_t unused_number(void)
{
    uint32_t index = 0;
    while (index < table_size && table[index])
        index++;
    REQUIRE(index < 1 << INDEX_BITS, "usage", "too many queue pairs");
    table_size += index == table_size;
    return index | (1 + (own_node / 2 + generation++) % 510) << INDEX_BITS;
}

static bool is_modelled(const struct ibv_qp_init_attr_ex *init)
{
    uint64_t offered = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    if (init->qp_type == IBV_QPT_RC)
        offered |= RDMA_OPERATIONS | (profile.has_atomics ? ATOMIC_OPERATIONS : 0);
    if ((init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && (init->send_ops_flags & ~offered))
        return false;
    if (init->comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
        return false;
    return init->qp_type == IBV_QPT_RC || init->qp_type == IBV_QPT_UD;
}

static struct qp *qp_new(const struct ibv_qp_init_attr_ex *init)
{
    struct ibv_pd *pd = init->pd;
    struct qp *qp = allocate(sizeof *qp);
    qp->verbs = (struct ibv_qp){.context = pd->context,
                                .qp_context = init->qp_context,
                                .pd = pd,
                                .send_cq = init->send_cq,
                                .recv_cq = init->recv_cq,
                                .srq = init->srq,
                                .qp_num = unused_number(),
                                .qp_type = init->qp_type};
    qp->attr.cap = init->cap;
    qp->operations = send_operations(init);
    qp->signals_all = init->sq_sig_all;
    qp->receives = (struct receive_queue){
        .max_wr = init->cap.max_recv_wr, .max_sge = init->cap.max_recv_sge, .cq = init->recv_cq};
    *entry_of(qp->verbs.qp_num) = qp;
    if (init->srq)
        srq_attach(init->srq, init->recv_cq);
    ((struct cq *)init->send_cq)->users++;
    ((struct cq *)init->recv_cq)->users++;
    pd_of(pd)->children++;
    return qp;
}

struct ibv_qp *qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
    ENTER();
    if (!is_modelled(init))
        return null_with(EOPNOTSUPP);
    if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || init->pd->context != context ||
        !init->send_cq || !init->recv_cq || init->send_cq->context != context ||
        init->recv_cq->context != context)
        return null_with(EINVAL);
    REQUIRE(!init->srq || (!init->cap.max_recv_wr && !init->cap.max_recv_sge), "srq-caps",
            "a queue pair on an SRQ must have receive capacities of 0");
    struct grant grant = profile.provider->grant(init);
    if (!grant.is_given)
        return NULL;
    if (injected("ibv_create_qp") || !pin(grant.ring_bytes))
        return null_with(ENOMEM);
    int slot = quota_take(context_of(context)->device);
    if (slot < 0) {
        unpin(grant.ring_bytes);
        return null_with(ENOMEM);
    }
    init->cap.max_inline_data = grant.inline_bytes;
    struct qp *qp = qp_new(init);
    qp->ring_bytes = grant.ring_bytes;
    qp->quota_slot = slot;
    trace("qp", context, "type=%s qpn=%u depth=%u inline=%u sges=%u ex=%d td=%d ring=%zu",
          init->qp_type == IBV_QPT_RC ? "RC" : "UD", qp->verbs.qp_num, init->cap.max_send_wr,
          grant.inline_bytes, init->cap.max_send_sge, init->comp_mask != IBV_QP_INIT_ATTR_PD,
          solitude_of(init->pd) != NULL, grant.ring_bytes);
    return &qp->verbs;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex init = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
    memcpy(&init, qp_init_attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    struct ibv_qp *qp = qp_create_extended(pd->context, &init);
    qp_init_attr->cap = init.cap;
    return qp;
}

void qp_advance(struct qp *qp)
{
    if (qp->state == IBV_QPS_ERR) {
        requester_flush(qp);
        receives_flush(qp);
    } else {
        responder_advance(qp);
        requester_advance(qp);
    }
}

void qp_fail(struct qp *qp)
{
    if (qp->state == IBV_QPS_ERR)
        return;
    qp->state = IBV_QPS_ERR;
    responder_stop(qp);
    qp_advance(qp);
    if (qp->verbs.srq && !profile.withholds_last_wqe)
        raise_event(qp->verbs.context, IBV_EVENT_QP_LAST_WQE_REACHED, qp);
}

// As on mlx5, completions that have not been polled vanish too.
void qp_reset(struct qp *qp)
{
    responder_stop(qp);
    receives_flush(qp);
    cq_purge(qp->verbs.send_cq, qp);
    cq_purge(qp->verbs.recv_cq, qp);
    requester_discard(qp);
    qp->state = IBV_QPS_RESET;
    qp->attr = (struct ibv_qp_attr){.cap = qp->attr.cap};
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    ENTER();
    struct qp *model = (struct qp *)qp;
    REQUIRE(model->unacknowledged == 0, "unacknowledged",
            "destroying this queue pair would wait for ever");
    qp_reset(model);
    event_queue_purge(&context_of(qp->context)->events, qp);
    if (qp->srq)
        srq_detach(qp->srq);
    ((struct cq *)qp->send_cq)->users--;
    ((struct cq *)qp->recv_cq)->users--;
    pd_of(qp->pd)->children--;
    unpin(model->ring_bytes);
    quota_return(context_of(qp->context)->device, model->quota_slot);
    *entry_of(qp->qp_num) = NULL;
    free(qp);
    return injected(__func__) ? errno = EIO : 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    ENTER();
    (void)attr_mask;
    if (injected(__func__))
        return errno = EIO;
    struct qp *model = (struct qp *)qp;
    *attr = model->attr;
    attr->qp_state = attr->cur_qp_state = qp->state = model->state;
    *init_attr = (struct ibv_qp_init_attr){qp->qp_context, qp->send_cq, qp->recv_cq,       qp->srq,
                                           attr->cap,      qp->qp_type, model->signals_all};
    return 0;
}
