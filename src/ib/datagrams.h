// A connection's end by datagrams: its flow, sent over the rail's one queue pair for all flows, and
// the clock that repeats segments and acknowledges them.
#pragma once

#include "ib/connection.h"
#include "ib/flow.h"
#include "transport/costs.h"

// What a message adds to `traffic`. The pieces of a long transfer add only 1 each, so that a single
// exchange does not make a peer look busy.
#define VB_IB_MESSAGE_WEIGHT 256

struct vb_ib_datagram_end {
    struct vb_ib_flow flow;
    struct vb_ib_ud *queue_pair; // NULL until connecting has chosen a rail.
    struct vb_ib_route route;    // It has a handle once it is connected.
    uint64_t key;                // What datagrams for us carry.
    struct vb_ib_connection *connection;
    bool is_counted; // In `flowing`, below.
    bool is_closed;

    struct vb_list ready_link; // Among those that lack only room in the queue pair.
    struct vb_list timed_link; // Among those that have segments in flight or owe an answer.
    int64_t deadline, pause;   // For repeating. The first is 0 until a tick has seen it.

    // For promotion.c.
    uint64_t traffic, review_at;

    // For emulation.c: the operations that wait for a response; and the responses that we owe.
    struct vb_list fetches, responses;
    int fetch_count, response_count;
    uint64_t writes, flushed_writes;
    struct vb_rdma_completion loopback; // Of the atomic that is being served.
    uint64_t loopback_result;
};

VB_EXTERN struct vb_ib_datagrams {
    struct vb_ib_ud of_rail[VB_RDMA_RAILS_MAX]; // Each is opened for its first flow.
    bool are_open;                              // Any of them.
    bool ticks_soon;
    struct vb_list ready[VB_RDMA_RAILS_MAX], timed;
    struct vb_map ends_by_key;
    struct vb_gauge flowing; // Connections whose packets take them.
    uint64_t traffic;        // Of those.
    uint64_t sent;
} vb_ib_datagrams;

// Of the end that a handshake connects: this one if there is one, else the first queue pair.
static inline bool vb_ib_end_is_open(const struct vb_ib_connection *connection)
{
    return connection->datagrams ? connection->datagrams->queue_pair != NULL
                                 : connection->first.verbs != NULL;
}

static inline bool vb_ib_end_is_connected(const struct vb_ib_connection *connection)
{
    return connection->datagrams ? connection->datagrams->route.handle != NULL
                                 : connection->first.is_connected;
}

// The connection will be made by datagrams.
void vb_ib_datagram_end_make(struct vb_ib_connection *connection);

// On the rail of the connection's first queue pair. False with vb_failure().
bool vb_ib_datagram_end_open(struct vb_ib_datagram_end *end,
                             void (*deliver)(struct vb_ib_ud *, const void *, size_t));
// It stays unconnected if there is no route.
void vb_ib_datagram_end_connect(struct vb_ib_datagram_end *end, const struct vb_ib_ud_address *far,
                                uint64_t far_key);

// The peer's end is connected too.
void vb_ib_datagram_end_establish(struct vb_ib_datagram_end *end);

// It takes no more of the connection's packets and operations.
void vb_ib_datagram_end_stop(struct vb_ib_datagram_end *end);

// From then on it only answers with resets.
void vb_ib_datagram_end_close(struct vb_ib_datagram_end *end);
void vb_ib_datagram_end_free(struct vb_ib_datagram_end *end);
void vb_ib_datagrams_close(void);

// Sends what the flow lets go, and a report if one is due. What finds no room waits for the second.
void vb_ib_datagrams_post(struct vb_ib_datagram_end *end);
void vb_ib_datagrams_post_ready(void);
void vb_ib_datagrams_send_reset(struct vb_ib_datagram_end *end, unsigned flags);

// It takes a message whether or not it has room. `flags` are enum vb_ib_flow_flags.
void vb_ib_datagrams_send(struct vb_ib_datagram_end *end, const void *message, size_t size,
                          unsigned flags);

void vb_ib_datagrams_tick_soon(void);

static inline void vb_ib_datagrams_keep_time(struct vb_ib_datagram_end *end)
{
    if (vb_unlikely(vb_list_is_empty(&end->timed_link)))
        vb_list_append(&vb_ib_datagrams.timed, &end->timed_link);
    if (vb_unlikely(!vb_ib_datagrams.ticks_soon))
        vb_ib_datagrams_tick_soon();
}

static inline void vb_ib_datagrams_count_traffic(struct vb_ib_datagram_end *end, size_t size)
{
    unsigned weight = size == VB_FRAGMENT ? 1 : VB_IB_MESSAGE_WEIGHT;
    vb_ib_datagrams.traffic += weight;
    if (vb_unlikely((end->traffic += weight) >= end->review_at))
        vb_ib_connection_wait(end->connection);
}

// The flow can send, and the queue pair has room.
static VB_ALWAYS_INLINE void vb_ib_datagrams_transmit(struct vb_ib_datagram_end *end)
{
    const struct vb_ib_segment *segment = vb_ib_flow_take(&end->flow);
    vb_ib_datagrams.sent++;
    vb_ib_ud_send(end->queue_pair, &end->route, &segment->header, segment->size);
    vb_ib_datagrams_keep_time(end);
}
