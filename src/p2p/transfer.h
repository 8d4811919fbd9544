// One side of one message, within src/p2p.
#pragma once

#include "dt/cursor.h"
#include "p2p/match.h"
#include "p2p/packet.h"
#include "util/pool.h"

struct vb_transfer {
    struct vb_request request; // Its owner is the communicator, or NULL.
    struct vb_peer *peer;      // NULL in a wildcard receive, until it matches.

    struct vb_cursor cursor; // The user's buffer.
    struct vb_type *type;    // Kept alive for a cursor that is not dense; else NULL.
    int64_t size;            // In a matched receive, how many bytes are to come: no more than fit.

    struct vb_posted entry; // The envelope; and a posted receive's place in the queue.
    uint8_t stage;          // enum vb_stage
    bool is_send, synchronous;

    // From here on, set only in flight.
    struct vb_outgoing outgoing;
    struct vb_list in_flight;
    uint64_t partner; // The other side's id.

    // While src/p2p/rdma has operations on the buffer, a failed peer does not end the transfer:
    // their completion must.
    bool device_busy;
    void *rdma; // Its state; NULL at first.
};

enum vb_stage {
    VB_STAGE_POSTED,    // A receive that has not matched.
    VB_STAGE_QUEUED,    // A send whose first packet waits in the backlog.
    VB_STAGE_REQUESTED, // A send that waits for the receiver's answer.
    VB_STAGE_MOVING,    // Matched.
    VB_STAGE_STREAMING, // A send whose data waits in the backlog.
    VB_STAGE_OVER,      // Or a receive that is not posted yet.
};

// A transfer's name in packets.
static inline uint64_t vb_transfer_id(const struct vb_transfer *transfer)
{
    return (uintptr_t)transfer;
}

static inline struct vb_transfer *vb_transfer_of(uint64_t id)
{
    return (struct vb_transfer *)(uintptr_t)id;
}

// The first packet of a message that its sender waits on. A synchronous one's data follows, or
// else what the transport needs to know of the buffer.
struct vb_rts {
    struct vb_envelope envelope;
    uint64_t send;
    int64_t size;
};
_Static_assert(sizeof(struct vb_envelope) == 16 && sizeof(struct vb_rts) == 32, "on the wire");

VB_EXTERN struct vb_pool vb_transfer_pool;
VB_EXTERN const struct vb_request_kind vb_transfer_kind;

// All sends that have not ended, and the receives that have matched and wait for more packets.
VB_EXTERN struct vb_list vb_transfers_in_flight;

static inline struct vb_comm *vb_transfer_comm(const struct vb_transfer *transfer)
{
    return (struct vb_comm *)transfer->request.owner;
}

// `comm` and `peer` may be NULL.
static VB_ALWAYS_INLINE struct vb_transfer *
vb_transfer_new(struct vb_comm *comm, struct vb_peer *peer, struct vb_envelope envelope,
                const void *buffer, int64_t count, struct vb_type *type)
{
    struct vb_transfer *transfer = vb_pool_get(&vb_transfer_pool);
    vb_request_init(&transfer->request, &vb_transfer_kind, (struct vb_object *)comm);
    if (comm)
        vb_comm_retain(comm);
    transfer->peer = peer;
    transfer->entry.envelope = envelope;
    transfer->type = NULL;
    bool is_run = vb_type_is_run(type, count);
    vb_cursor_init(&transfer->cursor, buffer, count, type);
    if (vb_unlikely(!is_run))
        vb_type_retain(transfer->type = type);
    return transfer;
}

static inline void vb_transfer_free(struct vb_transfer *transfer)
{
    struct vb_comm *comm = vb_transfer_comm(transfer);
    if (vb_unlikely(transfer->type))
        vb_type_release(transfer->type);
    vb_object_retire(&transfer->request.object);
    vb_pool_put(&vb_transfer_pool, transfer);
    if (comm)
        vb_comm_release(comm);
}

// Joins vb_transfers_in_flight.
void vb_transfer_begin(struct vb_transfer *transfer, enum vb_stage stage);

// Ends a transfer that has not matched: as cancelled with MPI_SUCCESS, else with that error. An
// offered send ends later, and only if the receiver has not taken it.
void vb_transfer_withdraw(struct vb_transfer *transfer, int error_class);

// A request that has failed already, with that class and vb_failure().
struct vb_request *vb_transfer_failed(struct vb_comm *comm, int error_class);

// Ends a transfer on this side alone, with MPI_SUCCESS or a class and vb_failure().
void vb_transfer_finish(struct vb_transfer *transfer, int error_class);

// Tells the other side, which finishes with success, and finishes this side.
void vb_transfer_finish_both(struct vb_transfer *transfer);

// Has the sender pack a matched receive's data into packets, from where the receive's cursor
// stands. It needs no registration.
void vb_transfer_ask_for_stream(struct vb_transfer *receive);

// Goes on with a receive that has matched an offer: `peer`, `partner` and `size` are set.
void vb_transfer_accept(struct vb_transfer *receive, const void *description, size_t size);

// Tells a send on `peer` that its data has been taken.
void vb_transfer_release_partner(struct vb_peer *peer, uint64_t partner);
