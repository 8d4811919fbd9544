// A queue pair is one reliable queue pair to a peer, and the count of what its send queue holds. A
// connection's first carries packets and all that is ordered; the others only take a share of large
// transfers.
#pragma once

#include "ib/rail.h"
#include "transport/rdma.h"

#define VB_IB_GATHER_MAX 16
#define VB_IB_QPS_MAX 9 // In a connection.

// What one end of a queue pair must know of the other. It travels.
struct vb_ib_qp_info {
    uint64_t flush_address;
    uint32_t flush_key;
    uint32_t message_max;
    uint8_t reads_served; // At once.
    uint8_t mtu;          // enum ibv_mtu
    uint8_t credits;      // Messages that the other end may send ahead.
    uint8_t rail;         // Which of its keys to use.
    uint32_t can_stripe;
};
_Static_assert(sizeof(struct vb_ib_qp_info) == 24, "no padding travels");

// The rest of that, unless the connection manager tells it. It travels.
struct vb_ib_qp_address {
    uint32_t qp_number, first_sequence;
    struct vb_ib_address address;
};
_Static_assert(sizeof(struct vb_ib_qp_address) == 32, "no padding travels");

struct vb_ib_path {
    struct ibv_ah_attr route;
    uint32_t qp_number, send_sequence, receive_sequence;
};

struct vb_ib_qp {
    struct ibv_qp *verbs;
    struct vb_ib_link *connection;
    struct vb_ib_rail *rail;
    // A place in the send queue, or in the rail's budget, comes back only when a later, signalled
    // request has been polled. The unsignalled requests after the last such one have places set
    // aside in both, and are charged with the next.
    int room, set_aside;
    int unsignalled, unsignalled_max;
    uint32_t inline_max, inline_write_max, gather_max, scatter_max, message_max;
    struct vb_list works;            // Of the signalled requests, oldest first.
    uint64_t writes, flushed_writes; // RDMA writes posted; and those known to be visible.
    struct vb_ib_qp_info remote;     // The peer's.
    int64_t silence; // How long it has waited for a completion, or to connect, by the watchdog.
    uint32_t first_sequence;
    uint8_t index; // In its connection.
    bool is_connected;
};

// Why a request was posted. With VB_IB_SIGNALLED and the queue pair's address, it makes the
// request's id.
enum vb_ib_purpose {
    VB_IB_FOR_USER,    // A packet, or an RDMA operation.
    VB_IB_FOR_PROBE,   // To see whether the peer is there.
    VB_IB_FOR_CONTROL, // Nobody waits for it, and the peer may have finished by now.
    VB_IB_FOR_TRIAL,   // To see whether a further rail works.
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

// These three return false with vb_failure().
bool vb_ib_qp_open(struct vb_ib_qp *qp);
bool vb_ib_qp_connect(struct vb_ib_qp *qp, const struct vb_ib_path *path,
                      const struct vb_ib_qp_info *info);
bool vb_ib_qp_connect_to(struct vb_ib_qp *qp, const struct vb_ib_qp_address *qp_address,
                         const struct vb_ib_qp_info *info);

// The adapter leaves its buffers alone from now on, and its works fail.
void vb_ib_qp_close(struct vb_ib_qp *qp);

struct vb_ib_qp_info vb_ib_qp_info(const struct vb_ib_qp *qp);
struct vb_ib_qp_address vb_ib_qp_address(const struct vb_ib_qp *qp);

VB_COLD void vb_ib_qp_fail_by_status(struct vb_ib_qp *qp, const struct ibv_wc *completion);
VB_COLD void vb_ib_qp_fail_by_event(struct vb_ib_qp *qp, const char *event);
VB_COLD void vb_ib_qp_fail_by_stall(struct vb_ib_qp *qp, bool peer_runs);
VB_COLD void vb_ib_qp_fail_by_lost_result(struct vb_ib_qp *qp);
VB_COLD void vb_ib_qp_fail_to_post(struct vb_ib_qp *qp, int error);

static inline bool vb_ib_qp_has_room(const struct vb_ib_qp *qp)
{
    return qp->room > qp->unsignalled && qp->rail->budget > qp->unsignalled;
}

static inline bool vb_ib_qp_must_signal(const struct vb_ib_qp *qp)
{
    return qp->unsignalled >= qp->unsignalled_max;
}

// A signalled request needs room. If the device refuses, the connection fails, and with it the
// work.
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

// Reads the peer's flush word, which it does only after the queue pair's earlier writes are
// visible.
void vb_ib_qp_post_flush(struct vb_ib_qp *qp, enum vb_ib_purpose purpose,
                         struct vb_rdma_completion *completion);

// Takes in a rail's completed requests. It calls nobody back, so it may run at any time. True if
// there were any.
bool vb_ib_work_reap(struct vb_ib_rail *rail);
// The same for all rails that may have any.
bool vb_ib_works_reap(void);
void vb_ib_work_fail_all(struct vb_ib_qp *qp);

// Has vb_ib_work_report() take one from the completion's count.
void vb_ib_work_count_down(struct vb_rdma_completion *completion, bool failed);

// Counts down the completions of finished works, and calls them back.
void vb_ib_work_report(void);
void vb_ib_work_close(void);

VB_EXTERN struct vb_ib_works {
    struct vb_list finished; // But not yet reported.
    int awaited;             // Outstanding works with a completion.
} vb_ib_works;
