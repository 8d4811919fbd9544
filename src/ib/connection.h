// A connection is all that joins this process to one peer over verbs.
#pragma once

#include "boot/directory.h"
#include "ib/liveness.h"
#include "ib/queue_pair.h"

// A datagram queue pair, as a sender must know it. It travels.
struct vb_ib_ud_address {
    struct vb_ib_address address;
    uint32_t qp_number; // Never 0.
    uint32_t queue_key;
};

struct vb_ib_link {
    // Packets.
    int credits;               // Messages that we may send. 0 unless the connection is ready.
    int owed, owed_max;        // Credits to give back; and how many are worth a message.
    struct vb_ib_bounce *held; // Packets that wait to leave as one message, or NULL.
    uint32_t held_size;
    int burst_length; // Packets since the application last waited.
    struct vb_ib_link *next_in_burst;
    bool held_is_urgent, is_gathering;

    int qp_count; // In use. The others may be on their way.
    struct vb_ib_qp qps[VB_IB_QPS_MAX];
    struct ibv_mr *receive_buffers; // Without a shared receive queue.

    struct vb_peer *peer;
    bool is_ready; // Both ends can receive, and nothing has failed.
    bool is_told_finalized;
    bool has_lost_work; // A request that somebody relies on has failed.
    bool is_muted;      // The layers above have given the peer up, and want no more of its packets.
    char *failure;      // Or NULL. The peer is not failed until somebody is affected.
    struct vb_list all_link;
    struct vb_list waiting_link; // Among the connections with something to post.
    struct vb_timer timer;       // For the next try at connecting; after a failure, for closing.

    // Connecting.
    int64_t retry_pause;             // 0 until we want the connection ourselves.
    struct vb_ib_ud_address far_end; // On the rail that the first queue pair goes to.
    struct rdma_cm_id *cm_id;
    bool cm_is_caller;
    bool is_rerouted; // The best rail at the far end gave no answer.
    int calls;
    int64_t call_end;     // In the first queue pair's `silence`.
    const char *obstacle; // What the last try met, or NULL.

    // RDMA.
    struct vb_list operations; // That wait for room.
    int next_qp;
    int64_t unordered_bytes; // Roughly: enough of them bring in the further queue pairs.
    struct vb_ib_striping {
        bool has_begun;
        unsigned owed; // A bit for each step.
        int count;     // Of queue pairs that both ends have, as far as we know.
    } striping;

    bool is_probing;
    int64_t probe_time;
    struct vb_ib_liveness_check check;
};

// How long a peer may be out of reach.
VB_EXTERN int64_t vb_ib_timeout;

VB_EXTERN struct vb_ib_connections {
    struct vb_list all, waiting;
    int failures_seen; // Of vb_peers.failures.
} vb_ib_connections;

static inline struct vb_ib_link *vb_ib_connection_at(struct vb_list *all_link)
{
    return VB_CONTAINER(all_link, struct vb_ib_link, all_link);
}

// True at just one end, unless the peer is this process.
bool vb_ib_is_lower_end(const struct vb_ib_link *connection);

// The peer's connection, made if need be, but not connected.
struct vb_ib_link *vb_ib_connection_of(struct vb_peer *peer);

// The same, for use: starts connecting, or reports its failure.
struct vb_ib_link *vb_ib_connection_want(struct vb_peer *peer);

// The first queue pair is connected, and so is the peer's.
void vb_ib_connection_become_ready(struct vb_ib_link *connection);

// Has vb_ib_connections_post() look at it, until it has nothing left to post.
void vb_ib_connection_wait(struct vb_ib_link *connection);
void vb_ib_connections_post(void);

// Sets how often the queue pair's requests are signalled.
void vb_ib_qp_pace_signals(struct vb_ib_qp *qp);
void vb_ib_say_goodbye(void);

// These take their cause from vb_failure(). A broken connection is stopped, but only a report tells
// the layers above; failing does both.
VB_COLD void vb_ib_connection_break(struct vb_ib_link *connection);
VB_COLD void vb_ib_connection_fail(struct vb_ib_link *connection);
VB_COLD void vb_ib_connections_fail(void);

// Does nothing unless it is broken.
VB_COLD void vb_ib_connection_report(struct vb_ib_link *connection);

// Breaks the connections of peers that others have found to be dead.
VB_COLD void vb_ib_connections_follow_failures(void);
void vb_ib_connections_close(void);

// The watchdog runs while any connection connects, or has signalled requests under way.
VB_EXTERN struct vb_timer vb_ib_watchdog;
void vb_ib_watchdog_start(void);
// Time that we spent blocked in the driver, and so not stopped, though the watchdog could not run.
void vb_ib_watchdog_count(int64_t nanoseconds);

// The likely cause and the remedy when a peer does not answer. Good until the next call.
const char *vb_ib_silence_advice(const struct vb_ib_rail *rail);

// Queued RDMA operations. Posting returns true once none is left.
bool vb_ib_operations_post(struct vb_ib_link *connection);
void vb_ib_operations_fail(struct vb_ib_link *connection);

// Further queue pairs are agreed on over the first, when a transfer is first large enough for them.
void vb_ib_stripe_begin(struct vb_ib_link *connection);
bool vb_ib_stripe_post(struct vb_ib_link *connection);
void vb_ib_stripe_receive(struct vb_ib_link *connection, const void *bytes);
void vb_ib_stripe_note_trial(struct vb_ib_link *connection);
VB_COLD void vb_ib_stripe_give_up(const struct vb_ib_qp *qp);
