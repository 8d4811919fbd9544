// A connection is all that joins this process to one peer: a first reliable queue pair, which
// carries packets and all that is ordered, and further ones that only share large transfers.
// Beyond the budget, datagrams take the place of the first until the peer is promoted.
#pragma once

#include "ib/ud.h"
#include "tcp/liveness.h"
#include "transport/rdma.h"

#define VB_IB_GATHER_MAX 16
#define VB_IB_QPS_MAX 9 // In a connection.
#define VB_IB_TICKS 32  // Of the watchdog, in VERBATIM_IB_TIMEOUT.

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

struct vb_ib_qp {
    struct ibv_qp *verbs;
    struct vb_ib_connection *connection;
    struct vb_ib_rail *rail;
    // A place in the send queue, or in the rail's budget, comes back only when a later, signalled
    // request has been polled. The unsignalled requests after the last such one have places set
    // aside in both, and are charged with the next.
    int room, set_aside;
    int unsignalled, unsignalled_max;
    uint32_t inline_max, inline_write_max, gather_max, scatter_max, message_max;
    struct vb_list works;            // Of the signalled requests, oldest first.
    uint64_t writes, flushed_writes; // RDMA writes posted; and those known to be visible.
    struct vb_ib_qp_info remote;
    int64_t silence; // How long it has waited for a completion, or to connect, by the watchdog.
    uint32_t first_sequence;
    uint8_t index; // In its connection.
    uint8_t place; // enum vb_ib_place
    bool is_connected;
};

struct vb_ib_connection {
    // Packets.
    int credits;            // Messages that we may send. 0 unless it is ready.
    int owed, owed_max;     // Credits to give back; and how many are worth a message.
    uint64_t messages_read; // By the peer, as its credits tell.
    struct {
        uint64_t writes,
            message; // The first queue pair's `writes`, and the first message after them.
    } covered;
    struct vb_ib_bounce *held; // Packets that wait to leave as one message, or NULL.
    uint32_t held_size;
    int burst_length; // Packets since the application last waited.
    struct vb_ib_connection *next_in_burst;
    bool held_is_urgent, is_gathering;

    struct vb_ib_qp first;
    struct vb_ib_qp *further;       // Made when striping begins, with room for all.
    int qp_count;                   // In use. The others may be on their way.
    struct ibv_mr *receive_buffers; // Without a shared receive queue.

    struct vb_peer *peer;
    struct vb_ib_datagram_end *datagrams; // NULL if it has had a queue pair from the start.
    // A failure clears all three. During a promotion only the first is set.
    bool is_established; // Both ends can receive.
    bool is_flowing;     // Work goes by datagrams.
    bool is_ready;       // Work goes by the first queue pair.
    bool is_told_finalized;
    bool has_lost_work; // A request that somebody relies on has failed.
    bool is_muted;      // No more of its packets are delivered.
    char *failure;      // Why it is broken, or NULL. The peer fails once somebody is affected.
    struct vb_list waiting_link; // Among those with something to post.
    struct vb_timer retry_timer, close_timer;

    // Connecting.
    bool awaits_address;
    int64_t retry_pause;             // 0 until we call the peer ourselves.
    struct vb_ib_ud_address far_end; // On the rail that the first queue pair goes to.
    struct rdma_cm_id *cm_id;
    bool cm_is_caller;
    bool is_rerouted; // The best rail at the far end gave no answer.
    int calls;
    int64_t call_end;       // In the first queue pair's `silence`.
    const char *last_error; // What the last try met, or NULL.

    // RDMA.
    struct vb_list operations; // Of struct vb_ib_queued.
    int next_qp;
    int64_t unordered_bytes; // Roughly: enough of them bring in the further queue pairs.
    struct vb_ib_striping {
        bool has_begun;
        unsigned owed; // A bit for each step.
        int steps_heard;
        int count; // Of queue pairs that both ends have, as far as we know.
        struct vb_rdma_completion trial;
    } striping;

    bool is_probing;
    int64_t probe_time;
    struct vb_liveness_check check;
};

VB_EXTERN struct vb_ib_connections {
    struct vb_list waiting;   // Those with something to post.
    int failures_seen;        // Of vb_peers.failures.
    struct vb_timer watchdog; // Runs while any connects, or has signalled requests under way.
    int64_t blocked_time;     // Spent in the driver since its last tick: we were not stopped then.
} vb_ib_connections;

static inline struct vb_ib_qp *vb_ib_qp_at(const struct vb_ib_connection *connection, int index)
{
    return index == 0 ? (struct vb_ib_qp *)&connection->first : &connection->further[index - 1];
}

// Those that are not made or not in use too.
#define VB_IB_EACH_QP(qp, of)                                                                      \
    for (struct vb_ib_qp * (qp) = &(of)->first; qp;                                                \
         (qp) = (of)->further && (qp)->index + 1 < VB_IB_QPS_MAX ? &(of)->further[(qp)->index]     \
                                                                 : NULL)

void vb_ib_qp_init(struct vb_ib_connection *connection, int index);

// True at just one end, unless the peer is this process.
bool vb_ib_is_lower_end(const struct vb_ib_connection *connection);

// Our end is connected, and so is the peer's. False if that is no news.
bool vb_ib_connection_establish(struct vb_ib_connection *connection);
void vb_ib_connection_use_qp(struct vb_ib_connection *connection);

// Both at once.
void vb_ib_connection_become_ready(struct vb_ib_connection *connection);

// Has each poll look at it, until it has nothing left to post.
void vb_ib_connection_wait(struct vb_ib_connection *connection);

void vb_ib_watchdog_start(void);

// These take their cause from vb_failure(). A broken connection is stopped, but only a report tells
// the layers above; failing does both. A queue pair that is not yet in use is only left out.
VB_COLD void vb_ib_connection_break(struct vb_ib_connection *connection);
VB_COLD void vb_ib_connection_fail(struct vb_ib_connection *connection);
VB_COLD void vb_ib_qp_break(const struct vb_ib_qp *qp);

// Does nothing unless it is broken.
VB_COLD void vb_ib_connection_report(struct vb_ib_connection *connection);

// Breaks it if its peer or a rail has failed. And the same for all.
VB_COLD void vb_ib_connection_follow_failure(struct vb_ib_connection *connection);
VB_COLD void vb_ib_connections_follow_failures(void);
