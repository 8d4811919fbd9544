// A rail is a port in use.
#pragma once

#include "ib/port.h"
#include "util/watch.h"

#define VB_IB_MEMLOCK_REMEDY                                                                       \
    "Raise the limit with \"ulimit -l unlimited\" in the job script, or ask the administrator to " \
    "set memlock in limits.conf and LimitMEMLOCK for slurmd."

// A completion queue that can wake the process.
struct vb_ib_cq {
    struct ibv_cq *cq;
    struct ibv_comp_channel *channel;
    struct vb_watch watch;
    enum vb_wake armed;
    bool has_fired;                          // It has woken us, and not been polled since.
    void (*on_wake)(struct vb_ib_cq *queue); // Optional.
};

struct vb_ib_rail {
    // Even unsignalled requests complete if they fail, so all that are posted must fit `sends`.
    int budget;
    int spare;     // Of that, what may still be set aside for queue pairs. Later ones signal all
                   // requests.
    int signalled; // Outstanding.
    struct vb_ib_cq sends;

    int index;
    struct vb_ib_port port;
    struct ibv_pd *domain;
    struct ibv_td *thread_domain;  // Or NULL.
    struct ibv_pd *parent_domain;  // The two together, or NULL.
    struct ibv_mr *bounce_buffers; // The send buffers, once a connection has started on this rail.
    struct vb_watch events;
    const char *last_port_event; // The port's last worrying event, or NULL.
    // What to ask of a new queue pair. The first finds out.
    struct vb_ib_qp_shape {
        uint32_t inline_size, gather_entries;
        bool names_operations;
    } shape;
    bool is_shape_proven;

    // A peer reads the first word to flush its writes. Our own such reads land in the second.
    uint64_t *flush_words;
    struct ibv_mr *flush_registration;
};

VB_EXTERN struct vb_ib_state {
    struct vb_ib_rail rails[VB_RDMA_RAILS_MAX];
    int rail_count;
    int stripe_count;  // The most that one connection uses.
    bool has_activity; // Something happened outside vb_ib_poll().
    char *failure;     // Why no peer can be reached any more, or NULL.
} vb_ib;

#define vb_ib_first_rail (&vb_ib.rails[0])

// False with vb_failure(). Closing is in order after a failure too.
bool vb_ib_rails_open(void);
void vb_ib_rails_close(void);

// Those of the rails. Returns how many.
int vb_ib_list_addresses(struct vb_ib_address addresses[VB_RDMA_RAILS_MAX]);

// Whether a connection may have more than one queue pair.
bool vb_ib_can_stripe(void);

// For queues that only a holder of the library's lock touches: the provider then takes none.
static inline struct ibv_pd *vb_ib_queue_domain(const struct vb_ib_rail *rail)
{
    return rail->parent_domain ? rail->parent_domain : rail->domain;
}

// Handles the asynchronous events that are there now.
void vb_ib_rail_take_events(struct vb_ib_rail *rail);

bool vb_ib_cq_open(struct vb_ib_cq *queue, struct vb_ib_rail *rail, int entries);
void vb_ib_cq_close(struct vb_ib_cq *queue);
void vb_ib_cq_arm(struct vb_ib_cq *queue, enum vb_wake wake);

// Records, for vb_failure(), that the device would not do `what`, with the likely remedy. `error`
// may be 0.
VB_COLD bool vb_ib_refused(const struct vb_ib_rail *rail, const char *what, int error);

// The same for a call without which nothing can go on: fails all peers.
VB_COLD void vb_ib_rail_fail(const struct vb_ib_rail *rail, const char *what, int error);

// In bytes; INT64_MAX if there is none.
int64_t vb_ib_locked_memory_limit(void);

// Has the next vb_ib_poll() come soon, and report that something happened.
static inline void vb_ib_note_activity(void)
{
    vb_ib.has_activity = true;
    vb_watch_note_work();
}

static inline int vb_ib_cq_poll(struct vb_ib_cq *queue, const struct vb_ib_rail *rail,
                                struct ibv_wc *completions, int capacity)
{
    int count = ibv_poll_cq(queue->cq, capacity, completions);
    if (vb_likely(count >= 0))
        return count;
    vb_ib_rail_fail(rail, "poll for completions", EIO);
    return 0;
}
