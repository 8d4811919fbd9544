// Signalled requests, from posting to the completion's callback.
#include "ib/link.h"
#include "ib/packet.h"
#include "util/copy.h"
#include "util/pool.h"
#include <stdlib.h>
#include <string.h>

#define ID_TAG_MASK 7

struct vb_ib_works vb_ib_works = {.finished = VB_LIST_INIT(vb_ib_works.finished)};

static struct vb_pool pool;

static struct vb_ib_work *first_of(const struct vb_list *works)
{
    return VB_CONTAINER(works->next, struct vb_ib_work, link);
}

struct vb_ib_work *vb_ib_lane_post(struct vb_ib_lane *lane, struct ibv_send_wr *request,
                                   enum vb_ib_purpose purpose,
                                   struct vb_rdma_completion *completion)
{
    request->wr_id = (uintptr_t)lane | purpose | VB_IB_SIGNALLED;
    request->send_flags |= IBV_SEND_SIGNALED;
    vb_ib_lane_ring(lane, request);

    struct vb_ib_work *work = vb_pool_get(&pool, sizeof(struct vb_ib_work));
    *work = (struct vb_ib_work){
        .purpose = purpose, .places = lane->unsignalled, .completion = completion};
    vb_list_append(&lane->works, &work->link);
    lane->room -= work->places;
    lane->rail->budget -= work->places;
    lane->unsignalled = 0;
    lane->rail->signalled++;
    if (vb_unlikely(!vb_timer_is_set(&vb_ib_watchdog)))
        vb_ib_watchdog_start();
    if (completion) {
        completion->pending++;
        vb_ib_works.awaited++;
        vb_watch_note_work();
    }
    return work;
}

void vb_ib_lane_post_quietly(struct vb_ib_lane *lane, struct ibv_send_wr *request,
                             enum vb_ib_purpose purpose)
{
    request->wr_id = (uintptr_t)lane | purpose;
    if (vb_ib_lane_must_signal(lane))
        vb_ib_lane_post(lane, request, purpose, NULL);
    else
        vb_ib_lane_ring(lane, request);
}

void vb_ib_lane_post_empty(struct vb_ib_lane *lane, enum vb_ib_purpose purpose)
{
    struct ibv_send_wr empty_write = {.opcode = IBV_WR_RDMA_WRITE};
    vb_ib_lane_post(lane, &empty_write, purpose, NULL);
}

void vb_ib_lane_post_flush(struct vb_ib_lane *lane, enum vb_ib_purpose purpose,
                           struct vb_rdma_completion *completion)
{
    const struct vb_ib_rail *rail = lane->rail;
    struct ibv_sge sink = {(uintptr_t)&rail->flush_words[1], sizeof(uint64_t),
                           rail->flush_registration->lkey};
    struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_READ,
                                  .sg_list = &sink,
                                  .num_sge = 1,
                                  .wr.rdma = {lane->terms.flush_address, lane->terms.flush_key}};
    vb_ib_lane_post(lane, &request, purpose, completion)->flushes = lane->writes;
}

static void copy_out(const struct vb_ib_work *work)
{
    const char *bytes = work->slot->bytes;
    for (int at = 0; at < work->block_count; at++) {
        vb_memcpy(work->blocks[at].iov_base, bytes, work->blocks[at].iov_len);
        bytes += work->blocks[at].iov_len;
    }
}

static void succeed(struct vb_ib_lane *lane, const struct vb_ib_work *work)
{
    if (work->block_count)
        copy_out(work);
    if (work->flushes)
        lane->flushed_writes = work->flushes;
    if (work->purpose == VB_IB_FOR_PROBE)
        lane->link->is_probing = false;
    else if (work->purpose == VB_IB_FOR_TRIAL)
        vb_ib_stripe_note_trial(lane->link);
}

static void retire_first(struct vb_ib_lane *lane, bool failed)
{
    struct vb_ib_work *work = first_of(&lane->works);
    vb_list_remove(&work->link);
    lane->room += work->places;
    lane->rail->budget += work->places;
    lane->rail->signalled--;
    lane->silence = 0;
    if (!failed)
        succeed(lane, work);
    else if (work->purpose == VB_IB_FOR_USER && work->completion)
        vb_ib_link_report(lane->link);
    else if (work->purpose < VB_IB_FOR_UPKEEP)
        lane->link->has_lost_work = true;
    if (work->block_count > 1)
        free(work->blocks);
    work->block_count = 0;
    if (work->slot)
        vb_ib_slot_give(work->slot);
    if (work->completion) {
        vb_ib_works.awaited--;
        work->failed = failed;
        vb_list_append(&vb_ib_works.finished, &work->link);
    } else {
        vb_pool_put(&pool, work);
    }
}

static bool lacks_result(const struct vb_ib_work *work)
{
    return work->marker && memcmp(work->slot->bytes, &work->marker, sizeof work->marker) == 0;
}

// Of a failed completion only the id and the status can be trusted.
static void take_in(const struct ibv_wc *completion)
{
    uintptr_t tag = completion->wr_id & ID_TAG_MASK;
    struct vb_ib_lane *lane = (struct vb_ib_lane *)(uintptr_t)(completion->wr_id - tag);
    if (!lane->qp)
        return;
    bool failed = completion->status != IBV_WC_SUCCESS;
    if (failed)
        vb_ib_lane_fail_by_status(lane, completion);
    else if (!lane->link->failure && vb_unlikely(lacks_result(first_of(&lane->works))))
        vb_ib_lane_fail_by_lost_result(lane);
    // After a refused post, completions no longer line up with works. So those of a broken link
    // all fail when it is closed.
    if ((tag & VB_IB_SIGNALLED) && !lane->link->failure)
        retire_first(lane, failed);
    else if (failed && (tag & ~VB_IB_SIGNALLED) < VB_IB_FOR_UPKEEP)
        lane->link->has_lost_work = true;
}

bool vb_ib_work_reap(struct vb_ib_rail *rail)
{
    struct ibv_wc completions[32];
    int count = vb_ib_poll_queue(&rail->sends, rail, completions, VB_LENGTH(completions));
    rail->sends.has_fired = count == VB_LENGTH(completions);
    for (int at = 0; at < count; at++)
        take_in(&completions[at]);
    return count > 0;
}

bool vb_ib_works_reap(void)
{
    bool happened = false;
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++)
        if (rail->signalled || rail->sends.has_fired)
            happened |= vb_ib_work_reap(rail);
    return happened;
}

void vb_ib_work_fail_all(struct vb_ib_lane *lane)
{
    while (!vb_list_is_empty(&lane->works))
        retire_first(lane, true);
}

void vb_ib_work_count_down(struct vb_rdma_completion *completion, bool failed)
{
    struct vb_ib_work *work = vb_pool_get(&pool, sizeof(struct vb_ib_work));
    *work = (struct vb_ib_work){.completion = completion, .failed = failed};
    vb_list_append(&vb_ib_works.finished, &work->link);
    vb_ib_stir();
}

void vb_ib_work_report(void)
{
    while (!vb_list_is_empty(&vb_ib_works.finished)) {
        struct vb_ib_work *work = first_of(&vb_ib_works.finished);
        struct vb_rdma_completion *completion = work->completion;
        completion->failed |= work->failed;
        vb_list_remove(&work->link);
        vb_pool_put(&pool, work);
        if (--completion->pending == 0 && completion->done)
            completion->done(completion);
    }
}

void vb_ib_work_close(void)
{
    vb_list_init(&vb_ib_works.finished);
    vb_pool_destroy(&pool);
}
