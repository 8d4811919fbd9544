// ibv_modify_qp: which transitions there are, what each takes, and which values are unwise.
#include "strict.h"

#define PSN_MASK 0xffffff

static const struct transition {
    enum ibv_qp_type type;
    enum ibv_qp_state from, to;
    int required, optional;
} transitions[] = {
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
     0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0,
     IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0,
     IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
};

static const struct transition *transition_to(const struct qp *qp, enum ibv_qp_state state)
{
    for (size_t index = 0; index < sizeof transitions / sizeof *transitions; index++) {
        const struct transition *transition = &transitions[index];
        if (transition->type == qp->verbs.qp_type && transition->from == qp->state &&
            transition->to == state)
            return transition;
    }
    violation("qp-state", "there is no way from state %d to state %d", qp->state, state);
}

int rc_mask_for(enum ibv_qp_state state)
{
    const struct transition *transition = transitions;
    while (transition->to != state)
        transition++;
    return IBV_QP_STATE | transition->required;
}

static void take_attributes(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
#define TAKE(flag, field) qp->attr.field = mask & IBV_QP_##flag ? attr->field : qp->attr.field
    TAKE(ACCESS_FLAGS, qp_access_flags);
    TAKE(PKEY_INDEX, pkey_index);
    TAKE(PORT, port_num);
    TAKE(QKEY, qkey);
    TAKE(AV, ah_attr);
    TAKE(PATH_MTU, path_mtu);
    TAKE(TIMEOUT, timeout);
    TAKE(RETRY_CNT, retry_cnt);
    TAKE(RNR_RETRY, rnr_retry);
    TAKE(RQ_PSN, rq_psn);
    TAKE(SQ_PSN, sq_psn);
    TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(MIN_RNR_TIMER, min_rnr_timer);
    TAKE(DEST_QPN, dest_qp_num);
    qp->attr.rq_psn &= PSN_MASK;
    qp->attr.sq_psn &= PSN_MASK;
    if (qp->attr.retry_cnt == 7) // Seven tries on an HCA, but for ever on soft-RoCE.
        qp->attr.retry_cnt = 6;
    if (forbids_rnr)
        qp->attr.rnr_retry = 0;
    if (mask & IBV_QP_AV)
        qp->route = route_for(qp->verbs.context, &attr->ah_attr);
}

static void check_attributes(const struct ibv_qp_attr *attr)
{
    REQUIRE(attr->port_num == 1, "qp-attribute", "there is no port %d", attr->port_num);
    REQUIRE(pkey_at(attr->pkey_index) != 0, "pkey", "P_Key index %d is a hole", attr->pkey_index);
    REQUIRE(attr->qkey >> 31 == 0, "qp-attribute", "a Q_Key with its top bit set needs privilege");
    REQUIRE(attr->path_mtu <= profile.mtu, "mtu", "path_mtu is above the port's active_mtu");
    REQUIRE(attr->max_rd_atomic <= profile.max_rd_atomic &&
                attr->max_dest_rd_atomic <= profile.max_rd_atomic,
            "rd-atomic", "the device allows %d outstanding reads", profile.max_rd_atomic);
    REQUIRE(attr->timeout < 32 && attr->min_rnr_timer < 32 && attr->retry_cnt < 8 &&
                attr->rnr_retry < 8,
            "qp-attribute", "a timer or a retry count is out of range");
}

static void change_state(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    enum ibv_qp_state state = mask & IBV_QP_STATE ? attr->qp_state : qp->state;
    if (state == IBV_QPS_ERR) {
        qp_fail(qp);
    } else if (state == IBV_QPS_RESET) {
        qp_reset(qp);
    } else {
        const struct transition *transition = transition_to(qp, state);
        int missing = transition->required & ~mask;
        int extra = mask & ~(IBV_QP_STATE | transition->required | transition->optional);
        REQUIRE(!missing && !extra, "qp-mask", "going to state %d lacks %#x and must not have %#x",
                state, missing, extra);
        take_attributes(qp, attr, mask);
        check_attributes(&qp->attr);
        qp->state = state;
    }
    qp->verbs.state = state;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    ENTER();
    struct qp *model = (struct qp *)qp;
    bool stops = (attr_mask & IBV_QP_STATE) &&
                 (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET);
    // Going to RTR looks up the neighbour, which can time out.
    if ((attr_mask & IBV_QP_AV) &&
        (injected("rtr") || !is_routed(route_for(qp->context, &attr->ah_attr))))
        return errno = ETIMEDOUT;
    if (injected(__func__) || (model->state == IBV_QPS_ERR && !stops))
        return errno = EINVAL;
    change_state(model, attr, attr_mask);
    if (model->state == IBV_QPS_RTS && qp->qp_type == IBV_QPT_RC) {
        REQUIRE(model->attr.timeout != 0, "timeout", "with timeout 0 a lost packet is a hang");
        REQUIRE(model->attr.min_rnr_timer != 0, "rnr-timer", "min_rnr_timer 0 means 655 ms");
    }
    if (model->state == IBV_QPS_RTR || model->state == IBV_QPS_RTS)
        trace_state(model);
    return 0;
}
