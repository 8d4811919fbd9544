// A rail is an adapter port in use.
#pragma once

#include "ib/port.h"
#include "transport/transport.h"
#include "util/map.h"

#define VB_IB_MEMLOCK_REMEDY                                                                       \
    "Raise the limit with \"ulimit -l unlimited\" in the job script, or ask the administrator to " \
    "set memlock in limits.conf and LimitMEMLOCK for slurmd."

// A completion queue that can wake the process.
struct vb_ib_cq {
    struct ibv_cq *verbs;
    struct ibv_comp_channel *channel;
    struct vb_watch watch;
    enum vb_wake armed;
    bool has_fired;                       // It has woken us, and not been polled since.
    void (*on_wake)(struct vb_ib_cq *cq); // Optional.
};

#define VB_IB_RECEIVE_BATCH 16
#define VB_IB_RECEIVE_BLOCKS 5 // Each further one doubles the buffers.

// Where a rail's messages arrive, once a connection has started on it.
struct vb_ib_receives {
    struct vb_ib_cq arrivals;
    int capacity; // Of that.
    struct vb_map connections_by_qp;

    struct ibv_srq *shared; // NULL if the device has none.
    struct ibv_mr *blocks[VB_IB_RECEIVE_BLOCKS];
    int block_count, buffer_count;
    bool is_low; // The event came, and must be asked for again.
    // Buffers go back at a later poll, when the application is no longer waiting for their data.
    uint64_t spent[VB_IB_RECEIVE_BATCH];
    int spent_count;
};

struct vb_ib_rail {
    // Even unsignalled requests complete if they fail, so all that are posted must fit `sends`.
    int budget;
    int spare;     // Of that, what queue pairs may still set aside. Later ones signal all requests.
    int signalled; // Outstanding.
    struct vb_ib_cq sends;
    struct vb_ib_receives receives;

    int index;
    struct vb_ib_port port;
    struct ibv_pd *domain;
    struct ibv_td *thread_domain; // Or NULL.
    // The two together, or else `domain`: for queues that the provider need not lock.
    struct ibv_pd *queue_domain;
    struct ibv_mr *bounce_buffers; // Once a connection has started on this rail.
    struct vb_map routes;          // Address handles for datagrams, by port.
    struct vb_watch events;
    const char *last_port_event; // The port's last worrying event, or NULL.
    // What to ask of a new queue pair. All zeros until the first has found out.
    struct vb_ib_qp_shape {
        uint32_t inline_size, gather_entries;
        bool names_operations;
    } shape;

    // A peer reads the first word to flush its writes. Our own such reads land in the second.
    struct ibv_mr *flush_words;
};

VB_EXTERN struct vb_ib_state {
    struct vb_ib_rail rails[VB_RDMA_RAILS_MAX];
    struct vb_ib_address addresses[VB_RDMA_RAILS_MAX]; // Theirs.
    int rail_count;
    int stripe_count;  // The most that one connection uses.
    bool can_stripe;   // A connection may have more than one queue pair.
    bool has_activity; // Something happened outside the poll.
    char *failure; // Why no peer can be reached any more, or NULL. The next poll fails them all.
    enum vb_phase phase;
    vb_packet_handler *deliver;
    // The first may be filled, and sent inline, without being taken.
    struct vb_ib_bounce *free_buffers;
} vb_ib;

// How long a peer may be out of reach.
VB_EXTERN int64_t vb_ib_timeout;

#define vb_ib_first_rail (&vb_ib.rails[0])

// A bit for each.
static inline unsigned vb_ib_all_rails(void)
{
    return (1U << vb_ib.rail_count) - 1;
}

// False with vb_failure(). Closing is in order after a failure too.
bool vb_ib_rails_open(void);
void vb_ib_rails_close(void);

bool vb_ib_cq_open(struct vb_ib_cq *cq, struct vb_ib_rail *rail, int entries);
void vb_ib_cq_close(struct vb_ib_cq *cq);
void vb_ib_cq_arm(struct vb_ib_cq *cq, enum vb_wake wake);

// Records, for vb_failure(), that the device would not do `what`, with the likely remedy. `error`
// may be 0.
VB_COLD bool vb_ib_refused(const struct vb_ib_rail *rail, const char *what, int error);

// Adds to vb_failure(), once, how to run without verbs.
VB_COLD void vb_ib_name_way_round(void);

// As vb_ib_refused(), for a call without which nothing can go on. It sets vb_ib.failure.
VB_COLD void vb_ib_rail_fail(const struct vb_ib_rail *rail, const char *what, int error);

// The likely cause and the remedy when a peer does not answer. Good until the next call.
const char *vb_ib_silence_advice(const struct vb_ib_rail *rail);

// In bytes; INT64_MAX if there is none.
int64_t vb_ib_locked_memory_limit(void);

// Has the next poll come soon, and report that something happened.
static inline void vb_ib_note_activity(void)
{
    vb_ib.has_activity = true;
    vb_watch_note_work();
}

static inline int vb_ib_cq_poll(struct vb_ib_cq *cq, struct ibv_wc *completions, int capacity)
{
    int count = ibv_poll_cq(cq->verbs, capacity, completions);
    if (vb_likely(count >= 0))
        return count;
    vb_ib_rail_fail(cq->verbs->cq_context, "poll for completions", EIO);
    return 0;
}
