// One side of one message, within src/p2p.
#pragma once

#include "dt/cursor.h"
#include "p2p/match.h"
#include "p2p/offers.h"
#include "p2p/packet.h"

// What a transfer has pinned; and on the side that moves the data, how far that is.
struct vb_zero_copy {
    struct vb_transfer *transfer;
    struct vb_rdma_pins pins;
    bool is_refused; // A piece could not be pinned.

    struct vb_offer_watch watch; // A send's.
    struct vb_offer *offer; // What a send takes, until its RTS is out of the backlog; else NULL.
    uint64_t offered_at;    // A receive's: the `arrived` of its offer.
    void (*retracted)(struct vb_transfer *receive); // NULL unless that is being retracted.

    struct vb_rdma_completion completion;
    bool is_round_full, is_streaming, has_sent_fin;
    struct vb_cursor remote;
    struct vb_program *program; // The receiver's, or NULL.
    int extent_count;
    struct vb_rdma_extent extents[VB_RDMA_REGIONS_MAX];
};

struct vb_transfer {
    struct vb_request request; // Its owner is the communicator, or NULL.
    struct vb_peer *peer;      // NULL in a wildcard receive, until it matches.

    struct vb_cursor cursor; // The user's buffer.
    struct vb_type *type;    // Kept alive for a cursor that is not dense; else NULL.
    int64_t size;            // In a matched receive, how many bytes are to come: no more than fit.

    struct vb_posted entry; // The envelope; and a posted receive's place in the queue.
    uint8_t stage;          // enum vb_stage
    bool is_send;
    bool is_offered; // A receive whose sender may write to it. It has `id` and `zero_copy`.
    bool synchronous;

    // From here on, set only in flight.
    struct vb_outgoing outgoing;
    struct vb_list in_flight;
    uint64_t id, partner; // How packets name this side and the other.

    // While the adapter has operations on the buffer, a failed peer does not end the transfer:
    // their completion must.
    bool is_adapter_busy;
    struct vb_zero_copy *zero_copy; // NULL at first.
};

enum vb_stage {
    VB_STAGE_POSTED,      // A receive that has not matched.
    VB_STAGE_QUEUED,      // A send whose first packet waits in the backlog.
    VB_STAGE_FRAGMENTING, // An eager send whose further fragments do.
    VB_STAGE_REQUESTED,   // A send that waits for the receiver's answer.
    VB_STAGE_MOVING,      // Matched.
    VB_STAGE_STREAMING,   // A send whose data waits in the backlog.
    VB_STAGE_OVER,        // Or a receive that is not posted yet.
};

VB_EXTERN const struct vb_request_kind vb_transfer_kind;

void vb_transfer_listen(void);

static inline struct vb_comm *vb_transfer_comm(const struct vb_transfer *transfer)
{
    return (struct vb_comm *)transfer->request.owner;
}

static inline bool vb_transfer_is_in_backlog(const struct vb_transfer *transfer)
{
    return transfer->stage == VB_STAGE_QUEUED || transfer->stage == VB_STAGE_FRAGMENTING ||
           transfer->stage == VB_STAGE_STREAMING;
}

// A receive that is neither posted nor matched, or the start of a send. `comm` and `peer` may be
// NULL.
static VB_ALWAYS_INLINE struct vb_transfer *
vb_transfer_new(struct vb_endpoint *endpoint, struct vb_comm *comm, struct vb_peer *peer,
                struct vb_envelope envelope, struct vb_cursor data, struct vb_type *type)
{
    struct vb_transfer *transfer = vb_pool_get(&endpoint->pools.transfers, sizeof *transfer);
    vb_request_init(&transfer->request, &vb_transfer_kind, endpoint, (struct vb_object *)comm);
    if (comm)
        vb_comm_retain(comm);
    transfer->peer = peer;
    transfer->entry.envelope = envelope;
    transfer->stage = VB_STAGE_OVER;
    transfer->is_send = transfer->is_offered = false;
    transfer->cursor = data;
    transfer->type = NULL;
    if (vb_unlikely(!vb_cursor_is_dense(&data)))
        vb_type_retain(transfer->type = type);
    return transfer;
}

// The same from a call's arguments. It needs `comm` or `peer`.
static VB_ALWAYS_INLINE struct vb_transfer *vb_receive_new(struct vb_comm *comm,
                                                           struct vb_peer *from,
                                                           struct vb_envelope wanted, void *buffer,
                                                           int64_t count, struct vb_type *type)
{
    struct vb_cursor data;
    vb_cursor_init(&data, buffer, count, type);
    return vb_transfer_new(comm ? comm->endpoint : from->endpoint, comm, from, wanted, data, type);
}

static inline void vb_transfer_free(struct vb_transfer *transfer)
{
    struct vb_comm *comm = vb_transfer_comm(transfer);
    if (vb_unlikely(transfer->type))
        vb_type_release(transfer->type);
    vb_object_retire(&transfer->request.object);
    vb_pool_put(&transfer->request.endpoint->pools.transfers, transfer);
    if (comm)
        vb_comm_release(comm);
}

// `endpoint` and `comm` are the receive's, which the caller has at hand.
static VB_ALWAYS_INLINE void vb_transfer_post(struct vb_transfer *receive,
                                              struct vb_endpoint *endpoint, struct vb_comm *comm)
{
    receive->stage = VB_STAGE_POSTED;
    vb_posted_add(endpoint, &receive->entry);
    vb_gauge_raise(&endpoint->posted_length, 1);
    if (comm)
        vb_gauge_raise(&comm->posted, 1);
}

static inline void vb_transfer_unpost(struct vb_transfer *receive)
{
    vb_gauge_lower(&receive->request.endpoint->posted_length, 1);
    vb_posted_remove(receive->request.endpoint, &receive->entry);
    receive->stage = VB_STAGE_OVER;
    if (vb_transfer_comm(receive))
        vb_gauge_lower(&vb_transfer_comm(receive)->posted, 1);
}

// Calls `emit_next` until it finds no room, or all of a send's data has left; then true. Dense data
// is copied quickly enough that its packets may wait for each other.
static VB_ALWAYS_INLINE bool vb_transfer_emit_all(struct vb_transfer *send,
                                                  bool (*emit_next)(struct vb_transfer *send))
{
    const struct vb_transport *transport = send->peer->transport;
    bool corks = transport->cork && vb_cursor_is_plain(&send->cursor);
    if (corks)
        transport->cork(send->peer);
    while (send->cursor.position < send->size && emit_next(send))
        continue;
    if (corks)
        transport->uncork(send->peer);
    return send->cursor.position == send->size;
}

// Gives it an id. The second also puts it in flight.
void vb_transfer_name(struct vb_transfer *transfer);
void vb_transfer_begin(struct vb_transfer *transfer, enum vb_stage stage);

// The transfer that a peer's packet names: one with that peer, of that side, and past its first
// packet but not streaming. Otherwise NULL, and the peer has failed.
enum vb_side { VB_A_RECEIVE = 1, VB_A_SEND = 2 };
struct vb_transfer *vb_transfer_named(struct vb_peer *from, uint64_t id, unsigned sides);

void vb_transfer_unpin(struct vb_transfer *transfer);

// For an offer that its sender is known not to use.
void vb_transfer_drop_offer(struct vb_transfer *receive);

// Asks the sender to forget an offer. The receive stays posted, and `then` is called once it is
// offered no more, unless it matches first.
void vb_transfer_retract(struct vb_transfer *receive, void (*then)(struct vb_transfer *));

// Ends a transfer that has not matched: as cancelled with MPI_SUCCESS, else with that error. One
// whose RTS or offer is out ends later, and only if the other side has not taken that.
void vb_transfer_withdraw(struct vb_transfer *transfer, int error_class);

// A request that has failed already, with that class and vb_failure().
struct vb_request *vb_transfer_failed(struct vb_comm *comm, int error_class);

// Ends a transfer on this side alone, with MPI_SUCCESS or a class and vb_failure().
void vb_transfer_finish(struct vb_transfer *transfer, int error_class);

// Tells the other side, which finishes with success, and finishes this side.
void vb_transfer_finish_both(struct vb_transfer *transfer);

// Tells a send on `peer` that its data has been taken.
void vb_transfer_send_fin(struct vb_peer *peer, uint64_t partner);
