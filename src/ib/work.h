// Work requests, from posting to the completion's callback, and the room that they take.
#pragma once

#include "ib/buffers.h"
#include "ib/events.h"
#include "util/copy.h"
#include "util/pool.h"

// Why a request was posted. Its id is that, VB_IB_SIGNALLED and its queue pair's address.
enum vb_ib_purpose {
    VB_IB_FOR_USER,    // A packet, or an RDMA operation.
    VB_IB_FOR_PROBE,   // To see whether the peer is there.
    VB_IB_FOR_CONTROL, // Nobody waits for it, and the peer may have finished by now.
    VB_IB_SIGNALLED = 4,
    VB_IB_ID_TAG = 7, // The bits of both.
};

// What is to be done when a signalled request completes.
struct vb_ib_work {
    struct vb_list link;
    uint8_t purpose; // enum vb_ib_purpose
    bool failed;
    bool is_write;   // From a region. It then has a `write_number`.
    bool is_awaited; // It keeps the progress thread awake.
    int block_count;
    int places;
    uint64_t flushes;            // The queue pair's `flushed_writes` from then on, if above 0.
    struct vb_ib_bounce *buffer; // To give back, or NULL.
    struct vb_rdma_completion *completion; // Or NULL.
    // Where the bounce buffer's bytes go. These and `marker` are set only if there are blocks.
    union {
        struct iovec block;    // With no address, they are dropped.
        struct iovec *blocks;  // More than one. They are to be freed.
        uint64_t write_number; // Among its queue pair's.
    };
    uint64_t marker; // What the bounce buffer held when an atomic was posted; or 0.
};

VB_EXTERN struct vb_ib_works {
    struct vb_pool pool;
    struct vb_list finished; // But not yet reported.
    int awaited;             // Outstanding works with `is_awaited`.
} vb_ib_works;

// The start of an allocated RDMA operation that waits for a connection, a buffer or room.
struct vb_ib_queued {
    struct vb_list link;
    struct vb_rdma_completion *completion;
};

// Between a bounce buffer and a user's bytes, which are at `users`.
static inline void vb_ib_copy(void *to, const void *from, size_t size, const void *users)
{
    const struct vb_memory_kind *kind = vb_memory_kind_of(users);
    if (vb_unlikely(kind))
        kind->copy(to, from, size);
    else
        vb_memcpy(to, from, size);
}

static inline bool vb_ib_qp_has_room(const struct vb_ib_qp *qp)
{
    return qp->room > qp->unsignalled && qp->rail->budget > qp->unsignalled;
}

static inline bool vb_ib_qp_must_signal(const struct vb_ib_qp *qp)
{
    return qp->unsignalled >= qp->unsignalled_max;
}

// The queue pair that a request's id names.
static inline struct vb_ib_qp *vb_ib_qp_of(uint64_t id)
{
    return (struct vb_ib_qp *)(uintptr_t)(id & ~(uint64_t)VB_IB_ID_TAG);
}

// If the device refuses, the connection fails with all its work.
static inline void vb_ib_qp_submit(struct vb_ib_qp *qp, struct ibv_send_wr *request)
{
    static struct ibv_send_wr *refused;
    int error = ibv_post_send(qp->verbs, request, &refused);
    if (vb_unlikely(error)) // By the id, so that no register is kept across the call.
        vb_ib_qp_fail_to_post(vb_ib_qp_of(request->wr_id), error);
}

// For a request that is not signalled.
static inline void vb_ib_qp_post_send(struct vb_ib_qp *qp, struct ibv_send_wr *request)
{
    qp->unsignalled++;
    vb_ib_qp_submit(qp, request);
}

// Makes a request signalled, and gives its work, of which the caller fills in the rest. It needs
// room, and the watchdog running.
static VB_ALWAYS_INLINE struct vb_ib_work *vb_ib_qp_signal(struct vb_ib_qp *qp,
                                                           struct ibv_send_wr *request,
                                                           enum vb_ib_purpose purpose,
                                                           struct vb_rdma_completion *completion)
{
    struct vb_ib_work *work = vb_pool_get(&vb_ib_works.pool, sizeof *work);
    request->send_flags |= IBV_SEND_SIGNALED;
    request->wr_id = (uintptr_t)qp | purpose | VB_IB_SIGNALLED;
    if ((work->completion = completion))
        vb_rdma_count(completion, 1);
    work->purpose = purpose;
    work->failed = work->is_write = work->is_awaited = false;
    work->block_count = 0;
    work->flushes = 0;
    work->buffer = NULL;
    int places = work->places = qp->unsignalled + 1;
    qp->unsignalled = 0;
    qp->room -= places;
    qp->rail->budget -= places;
    qp->rail->signalled++;
    vb_list_append(&qp->works, &work->link);
    return work;
}

// Posts a signalled request, which needs room. The caller fills in the rest of the work.
struct vb_ib_work *vb_ib_qp_post(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                                 enum vb_ib_purpose purpose, struct vb_rdma_completion *completion);

// Posts a request whose buffers are free at once, signalled only if it is time to.
static inline void vb_ib_qp_post_quietly(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                                         enum vb_ib_purpose purpose)
{
    request->wr_id = (uintptr_t)qp | purpose;
    if (vb_unlikely(vb_ib_qp_must_signal(qp)))
        vb_ib_qp_post(qp, request, purpose, NULL);
    else
        vb_ib_qp_post_send(qp, request);
}

// Completes once the peer's adapter has acknowledged all that went before.
void vb_ib_qp_post_empty(struct vb_ib_qp *qp, enum vb_ib_purpose purpose);

// Reads the peer's flush word, which happens only once the earlier writes are visible there.
void vb_ib_qp_post_flush(struct vb_ib_qp *qp, enum vb_ib_purpose purpose,
                         struct vb_rdma_completion *completion);

// Takes in completed requests, and is true if there were any. It calls nobody back.
bool vb_ib_rail_reap(struct vb_ib_rail *rail);

static inline bool vb_ib_works_reap(void)
{
    bool happened = false;
    for (int index = 0; index < vb_ib.rail_count; index++)
        if (vb_ib.rails[index].signalled || vb_ib.rails[index].sends.has_fired)
            happened |= vb_ib_rail_reap(&vb_ib.rails[index]);
    return happened;
}

// The same outside a poll, which then reports it.
static inline bool vb_ib_works_reap_early(void)
{
    bool happened = vb_ib_works_reap();
    if (happened)
        vb_ib_note_activity();
    return happened;
}

// Only once its queue pair is destroyed.
void vb_ib_work_fail_all(struct vb_ib_qp *qp);

// Frees a queued operation, and has vb_ib_work_report() take one from its completion's count.
void vb_ib_work_dequeue(struct vb_list *link, bool failed);

// Counts down the completions of finished works, and calls them back.
bool vb_ib_work_report(void);
void vb_ib_work_close(void);
