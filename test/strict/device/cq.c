// Completion queues and channels. Polling a completion is what frees entries and shows data.
#include "strict.h"

struct channel {
    struct ibv_comp_channel verbs;
    struct event_queue events;
};

static struct cq *cq_of(struct ibv_cq *cq)
{
    return (struct cq *)cq;
}

static struct event_queue *events_of(struct ibv_comp_channel *channel)
{
    return &((struct channel *)channel)->events;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    ENTER();
    if (injected(__func__))
        return null_with(EMFILE);
    struct channel *channel = allocate(sizeof *channel);
    event_queue_open(&channel->events);
    channel->verbs = (struct ibv_comp_channel){.context = context, .fd = channel->events.fd};
    context_of(context)->children++;
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    ENTER();
    REQUIRE(channel->refcnt == 0, "leak", "a channel is destroyed before its completion queue");
    context_of(channel->context)->children--;
    event_queue_close(events_of(channel));
    free(channel);
    return injected(__func__) ? errno = EIO : 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    ENTER();
    if (cqe < 1 || cqe > profile.max_cqe || comp_vector < 0 || comp_vector >= profile.vectors)
        return null_with(EINVAL);
    if (injected(__func__) || !pin(profile.provider->cq_bytes(cqe)))
        return null_with(ENOMEM);
    struct cq *cq = allocate(sizeof *cq);
    cq->verbs = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    if (channel)
        channel->refcnt++;
    context_of(context)->children++;
    trace("cq", context, "entries=%d vector=%d ring=%zu", cqe, comp_vector,
          profile.provider->cq_bytes(cqe));
    return &cq->verbs;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    ENTER();
    if (cqe < cq_of(cq)->completions.length || cqe > profile.max_cqe)
        return errno = EINVAL;
    if (injected(__func__) || !pin(profile.provider->cq_bytes(cqe)))
        return errno = ENOMEM;
    unpin(profile.provider->cq_bytes(cq->cqe));
    cq->cqe = cqe;
    cq_commit(cq, 0);
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    ENTER();
    REQUIRE(cq_of(cq)->users == 0, "leak",
            "a completion queue is destroyed before its queue pairs");
    REQUIRE(cq_of(cq)->unacknowledged == 0, "unacknowledged",
            "destroying this completion queue would wait for ever");
    if (cq->channel) {
        event_queue_purge(events_of(cq->channel), cq);
        cq->channel->refcnt--;
    }
    event_queue_purge(&context_of(cq->context)->events, cq);
    context_of(cq->context)->children--;
    unpin(profile.provider->cq_bytes(cq->cqe));
    free(cq);
    return injected(__func__) ? errno = EIO : 0;
}

void cq_commit(struct ibv_cq *cq, int completions)
{
    cq_of(cq)->committed += completions;
    REQUIRE(cq_of(cq)->committed <= cq->cqe, "cq-overrun",
            "%d receives and sends, unsignalled ones too, could complete into a queue of %d",
            cq_of(cq)->committed, cq->cqe);
}

static void notify(struct cq *cq)
{
    cq->arming = UNARMED;
    if (cq->verbs.channel)
        event_queue_put(events_of(cq->verbs.channel), allocate(sizeof(struct queued_event)), cq);
}

// Only these four fields of a failed completion mean anything.
static struct ibv_wc scrambled(struct ibv_wc wc)
{
    struct ibv_wc noise;
    for (size_t at = 0; at < sizeof noise; at++)
        ((unsigned char *)&noise)[at] = 1 + random_below(255);
    noise.wr_id = wc.wr_id;
    noise.status = wc.status;
    noise.qp_num = wc.qp_num;
    noise.vendor_err = wc.vendor_err;
    return noise;
}

void cq_add(struct ibv_cq *cq, const struct completion *completion, bool is_solicited)
{
    struct completion *copy = allocate(sizeof *copy);
    *copy = *completion;
    copy->wc.qp_num = copy->qp->verbs.qp_num;
    bool has_failed = copy->wc.status != IBV_WC_SUCCESS;
    if (has_failed)
        copy->wc = scrambled(copy->wc);
    fifo_push(&cq_of(cq)->completions, copy);
    if (cq_of(cq)->arming == ARMED ||
        (cq_of(cq)->arming == ARMED_FOR_SOLICITED && (is_solicited || has_failed)))
        notify(cq_of(cq));
}

void cq_purge(struct ibv_cq *cq, const struct qp *qp)
{
    struct fifo all = fifo_take_all(&cq_of(cq)->completions);
    for (struct completion *completion; (completion = fifo_pop(&all));) {
        if (completion->qp != qp) {
            fifo_push(&cq_of(cq)->completions, completion);
            continue;
        }
        if (completion->receive)
            receive_retire(completion->receive, false);
        free(completion);
    }
}

int cq_poll(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
    ENTER();
    struct fifo *completions = &cq_of(cq)->completions;
    if (!completions->first)
        fabric_progress();
    if (!completions->first || cq_of(cq)->is_broken)
        return 0;
    if (injected("ibv_poll_cq"))
        return -EIO;
    int count = 0;
    for (struct completion *completion; count < most && (completion = fifo_pop(completions));) {
        if (completion->receive)
            receive_retire(completion->receive, true);
        else
            requester_retire(completion->qp, completion->sequence);
        wc[count++] = completion->wc;
        free(completion);
    }
    return count;
}

int cq_arm(struct ibv_cq *cq, int solicited_only)
{
    ENTER();
    if (injected("ibv_req_notify_cq"))
        return EIO;
    if (cq_of(cq)->arming != ARMED)
        cq_of(cq)->arming = solicited_only ? ARMED_FOR_SOLICITED : ARMED;
    if (injected("empty_wake_up") || (delays == DELAYS_SOMETIMES && by_chance(16)))
        notify(cq_of(cq));
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    ENTER();
    struct queued_event *queued = event_queue_take(events_of(channel));
    if (!queued)
        return -1;
    *cq = (struct ibv_cq *)queued->subject;
    *cq_context = (*cq)->cq_context;
    cq_of(*cq)->unacknowledged++;
    free(queued);
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    ENTER();
    cq_of(cq)->unacknowledged -= (int)nevents;
}
