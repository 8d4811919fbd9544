// Matched messages, for the layers above.
#pragma once

#include "core/comm.h"
#include "core/request.h"
#include "dt/type.h"
#include "p2p/error.h"

// Fills vb_transports.rows, for a tool that asks about them before vb_p2p_start().
void vb_p2p_list_transports(void);

// Opens the transports, publishes this rank's address and starts the progress thread. The
// transports stay up until exit; call it again when MPI comes into use again. Returns an MPI error
// class.
int vb_p2p_start(void);

// Then waits, the first time, until all ranks have come here, and makes the checks that need them.
int vb_p2p_await_job(void);

// Whether MPI_THREAD_MULTIPLE has been asked for. Set it before vb_p2p_start(), and call the second
// after that, and after any later change.
VB_EXTERN bool vb_p2p_has_threads;
void vb_p2p_count_endpoints(void);

// Opens the transport between hosts if it is not yet, for a job that meets another on a different
// host. Call it before handing out vb_own_address. False with vb_failure().
bool vb_p2p_open_network(void);

// Waits until all that this rank sent has left it, buffered and freed sends too. Call it before
// and after the last barrier.
void vb_p2p_quiesce(void);

// On the thread that makes the last finalize. It quiesces, and the process may then end in any way.
void vb_p2p_stop(void);

// Added to a communicator's context.
enum vb_channel {
    VB_CHANNEL_USER,
    VB_CHANNEL_COLLECTIVE, // And partitions. It has no wildcards, so receives can make offers.
    VB_CHANNEL_CREATION,   // Of communicators; and, from negative sources, of partitioned requests.
    VB_CHANNEL_RECOVERY,   // Works on a revoked communicator too.
};

// These always give a request; an error is its outcome. `rank` may be MPI_PROC_NULL, and `tag` any
// value but MPI_ANY_TAG. The request keeps the type and the communicator alive.
struct vb_request *vb_isend(const void *buffer, int64_t count, struct vb_type *type, int rank,
                            int tag, struct vb_comm *comm, enum vb_channel channel);
struct vb_request *vb_irecv(void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                            struct vb_comm *comm, enum vb_channel channel);

// What a message is matched by. `source` is the sender's rank, or any label that both sides know.
struct vb_envelope {
    uint64_t context;
    int32_t source, tag;
};

static inline struct vb_envelope vb_envelope_from(const struct vb_comm *comm,
                                                  enum vb_channel channel, int source, int tag)
{
    return (struct vb_envelope){comm->context + channel, source, tag};
}

static inline struct vb_key vb_envelope_key(const struct vb_envelope *envelope)
{
    return (struct vb_key){envelope->context,
                           (uint64_t)(uint32_t)envelope->source << 32 | (uint32_t)envelope->tag};
}

// As vb_isend() and vb_irecv(), with no communicator, for making one. `from` serves only to fail
// the receive if that peer fails.
struct vb_request *vb_isend_to(struct vb_peer *to, struct vb_envelope envelope, const void *buffer,
                               int64_t count, struct vb_type *type);
struct vb_request *vb_irecv_from(struct vb_peer *from, struct vb_envelope envelope, void *buffer,
                                 int64_t count, struct vb_type *type);

// Waits for a request that is not persistent, and frees it. Returns its outcome. `status` may be
// MPI_STATUS_IGNORE.
int vb_wait(struct vb_request *request, MPI_Status *status);

// Fails with `error_class` and vb_failure() every unmatched send and receive of that channel. For
// revoking, and for a collective that one of its ranks cannot finish. It needs all locks.
void vb_p2p_interrupt(struct vb_comm *comm, enum vb_channel channel, int error_class);

// Hears of each failed peer once, and of its sibling on each endpoint in use, after the messages
// that wait for them have failed. It runs in progress, with all locks.
struct vb_failure_listener {
    void (*peer_failed)(struct vb_peer *peer);
    struct vb_list link;
};

// Asking twice is asking once.
void vb_listen_for_failures(struct vb_failure_listener *listener);
