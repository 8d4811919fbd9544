// Work requests, from posting to the completion's callback, and the room that they take.
#pragma once

#include "ib/buffers.h"
#include "ib/events.h"
#include "util/copy.h"

// Why a request was posted. Its id is that, VB_IB_SIGNALLED and its queue pair's address.
enum vb_ib_purpose {
    VB_IB_FOR_USER,    // A packet, or an RDMA operation.
    VB_IB_FOR_PROBE,   // To see whether the peer is there.
    VB_IB_FOR_CONTROL, // Nobody waits for it, and the peer may have finished by now.
    VB_IB_SIGNALLED = 4,
};

// What is to be done when a signalled request completes.
struct vb_ib_work {
    struct vb_list link;
    enum vb_ib_purpose purpose;
    int places;
    bool failed;
    uint64_t flushes;            // The queue pair's `flushed_writes` from then on, if above 0.
    struct vb_ib_bounce *buffer; // To give back, or NULL.
    struct vb_rdma_completion *completion; // Or NULL.
    uint64_t marker; // What the bounce buffer held when an atomic was posted; or 0.
    // Where the bounce buffer's bytes go. `blocks` is `&block`, or to be freed.
    struct iovec *blocks, block;
    int block_count;
};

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

// A signalled request needs room. If the device refuses, the connection fails with all its work.
static inline void vb_ib_qp_post_send(struct vb_ib_qp *qp, struct ibv_send_wr *request)
{
    struct ibv_send_wr *refused;
    qp->unsignalled++;
    int error = ibv_post_send(qp->verbs, request, &refused);
    if (vb_unlikely(error))
        vb_ib_qp_fail_to_post(qp, error);
}

// Posts a signalled request. The caller fills in the rest of the work.
struct vb_ib_work *vb_ib_qp_post(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                                 enum vb_ib_purpose purpose, struct vb_rdma_completion *completion);

// Posts a request whose buffers are free at once, signalled only if it is time to.
void vb_ib_qp_post_quietly(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                           enum vb_ib_purpose purpose);

// Completes once the peer's adapter has acknowledged all that went before.
void vb_ib_qp_post_empty(struct vb_ib_qp *qp, enum vb_ib_purpose purpose);

// Reads the peer's flush word, which happens only once the earlier writes are visible there.
void vb_ib_qp_post_flush(struct vb_ib_qp *qp, enum vb_ib_purpose purpose,
                         struct vb_rdma_completion *completion);

// Takes in completed requests, and is true if there were any. It calls nobody back.
bool vb_ib_works_reap(void);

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
void vb_ib_work_report(void);
void vb_ib_work_close(void);

VB_EXTERN struct vb_ib_works {
    struct vb_list finished; // But not yet reported.
    int awaited;             // Outstanding works with a completion.
} vb_ib_works;
