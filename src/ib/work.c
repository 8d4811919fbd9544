#include "ib/work.h"
#include <stdlib.h>
#include <string.h>

struct vb_ib_works vb_ib_works = {.finished = VB_LIST_INIT(vb_ib_works.finished)};

static struct vb_ib_work *first_of(const struct vb_list *works)
{
    return VB_CONTAINER(works->next, struct vb_ib_work, link);
}

struct vb_ib_work *vb_ib_qp_post(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                                 enum vb_ib_purpose purpose, struct vb_rdma_completion *completion)
{
    struct vb_ib_work *work = vb_ib_qp_signal(qp, request, purpose, completion);
    vb_ib_qp_submit(qp, request);
    if (vb_unlikely(!vb_timer_is_set(&vb_ib_connections.watchdog)))
        vb_ib_watchdog_start();
    if (completion) {
        work->is_awaited = true;
        vb_ib_works.awaited++;
        vb_watch_note_work();
    }
    return work;
}

void vb_ib_qp_post_empty(struct vb_ib_qp *qp, enum vb_ib_purpose purpose)
{
    struct ibv_send_wr empty_write = {.opcode = IBV_WR_RDMA_WRITE};
    vb_ib_qp_post(qp, &empty_write, purpose, NULL);
}

void vb_ib_qp_post_flush(struct vb_ib_qp *qp, enum vb_ib_purpose purpose,
                         struct vb_rdma_completion *completion)
{
    const struct ibv_mr *words = qp->rail->flush_words;
    struct ibv_sge sink = {(uintptr_t)words->addr + sizeof(uint64_t), sizeof(uint64_t),
                           words->lkey};
    struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_READ,
                                  .sg_list = &sink,
                                  .num_sge = 1,
                                  .wr.rdma = {qp->remote.flush_address, qp->remote.flush_key}};
    vb_ib_qp_post(qp, &request, purpose, completion)->flushes = qp->writes;
}

static void succeed(struct vb_ib_qp *qp, const struct vb_ib_work *work)
{
    const struct iovec *blocks = work->block_count > 1 ? work->blocks : &work->block;
    size_t offset = 0;
    for (int at = 0; at < work->block_count && blocks[at].iov_base;
         offset += blocks[at++].iov_len) {
        void *to = blocks[at].iov_base;
        vb_ib_copy(to, work->buffer->bytes + offset, blocks[at].iov_len, to);
    }
    if (work->flushes > qp->flushed_writes)
        qp->flushed_writes = work->flushes;
    if (work->purpose == VB_IB_FOR_PROBE)
        qp->connection->is_probing = false;
}

static void retire_first(struct vb_ib_qp *qp, bool failed)
{
    struct vb_ib_work *work = first_of(&qp->works);
    vb_list_remove(&work->link);
    vb_assert(qp->room >= 0 && qp->rail->budget >= 0); // No queue was overfilled.
    qp->room += work->places;
    qp->rail->budget += work->places;
    qp->rail->signalled--;
    qp->silence = 0;
    if (work->is_write && work->write_number <= qp->flushed_writes)
        failed = false;
    if (!failed)
        succeed(qp, work);
    else if (work->purpose == VB_IB_FOR_USER && work->completion)
        vb_ib_connection_report(qp->connection);
    else if (work->purpose < VB_IB_FOR_CONTROL)
        qp->connection->has_lost_work = true;
    if (work->block_count > 1)
        free(work->blocks);
    work->block_count = 0;
    if (work->buffer)
        vb_ib_bounce_give(work->buffer);
    if (work->completion) {
        vb_ib_works.awaited -= work->is_awaited;
        work->failed = failed;
        vb_list_append(&vb_ib_works.finished, &work->link);
    } else {
        vb_pool_put(&vb_ib_works.pool, work);
    }
}

static void check_result(struct vb_ib_qp *qp)
{
    vb_assert(!vb_list_is_empty(&qp->works));
    const struct vb_ib_work *work = first_of(&qp->works);
    if (vb_likely(!work->block_count || !work->marker || !work->block.iov_base ||
                  memcmp(work->buffer->bytes, &work->marker, sizeof work->marker) != 0))
        return;
    vb_failure_set("%s completed an atomic operation without its result, as soft-RoCE does when "
                   "packets are lost. Use a network that loses none.",
                   qp->rail->port.name);
    vb_ib_connection_fail(qp->connection);
}

// Of a failed completion only the id and the status can be trusted.
static void take_in(const struct ibv_wc *completion)
{
    uintptr_t tag = completion->wr_id & VB_IB_ID_TAG;
    struct vb_ib_qp *qp = vb_ib_qp_of(completion->wr_id);
    if (!qp->verbs)
        return;
    bool failed = completion->status != IBV_WC_SUCCESS;
    if (failed)
        vb_ib_qp_fail_by_status(qp, completion);
    else if (!qp->connection->failure)
        check_result(qp);
    // After a refused post, completions no longer line up with works. So those of a broken
    // connection all fail when it is closed.
    if ((tag & VB_IB_SIGNALLED) && !qp->connection->failure)
        retire_first(qp, failed);
    else if (failed && (tag & ~VB_IB_SIGNALLED) < VB_IB_FOR_CONTROL)
        qp->connection->has_lost_work = true;
}

bool vb_ib_rail_reap(struct vb_ib_rail *rail)
{
    struct ibv_wc completions[32];
    int count = vb_ib_cq_poll(&rail->sends, completions, VB_LENGTH(completions));
    rail->sends.has_fired = count == VB_LENGTH(completions);
    for (int at = 0; at < count; at++)
        take_in(&completions[at]);
    return count > 0;
}

void vb_ib_work_fail_all(struct vb_ib_qp *qp)
{
    while (!vb_list_is_empty(&qp->works))
        retire_first(qp, true);
}

void vb_ib_work_dequeue(struct vb_list *link, bool failed)
{
    struct vb_ib_queued *queued = VB_CONTAINER(link, struct vb_ib_queued, link);
    struct vb_ib_work *work = vb_pool_get(&vb_ib_works.pool, sizeof(struct vb_ib_work));
    *work = (struct vb_ib_work){.completion = queued->completion, .failed = failed};
    vb_list_append(&vb_ib_works.finished, &work->link);
    vb_list_remove(link);
    free(queued);
    vb_ib_note_activity();
}

// Those of other threads' endpoints stay, in their order, for a poll that holds those too.
bool vb_ib_work_report(void)
{
    vb_endpoint_set held = vb_locks_held(), changed = 0;
    for (struct vb_list *kept = &vb_ib_works.finished; kept->next != &vb_ib_works.finished;) {
        struct vb_ib_work *work = first_of(kept);
        struct vb_rdma_completion *completion = work->completion;
        if (vb_unlikely(!(held & vb_endpoint_bit(completion->endpoint)))) {
            kept = kept->next;
            vb_watch_note_work();
            continue;
        }
        changed |= vb_endpoint_bit(completion->endpoint);
        completion->failed |= work->failed;
        vb_list_remove(&work->link);
        vb_pool_put(&vb_ib_works.pool, work);
        if (vb_rdma_count(completion, -1) == 0 && completion->done)
            completion->done(completion);
    }
    vb_sleepers_wake(changed, NULL);
    return changed;
}

void vb_ib_work_close(void)
{
    vb_list_init(&vb_ib_works.finished);
    vb_pool_destroy(&vb_ib_works.pool);
}
