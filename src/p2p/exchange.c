#include "p2p/exchange.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "util/memory.h"

struct exchange {
    struct vb_request request;
    struct vb_request *send, *receive; // Each NULL once finished.
    void *copy;
};

// The send of a replacing call, from a copy if it cannot leave at once.
struct replaced_send {
    struct vb_request *request;
    void *copy;
};

static struct replaced_send send_copy(const void *buffer, int64_t count, struct vb_type *type,
                                      int to, int tag, struct vb_comm *comm)
{
    comm = vb_comm_for_tag(comm, tag);
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, buffer, count, type);
    struct vb_envelope envelope = vb_envelope_from(comm, VB_CHANNEL_USER, comm->rank, tag);
    if (to == MPI_PROC_NULL ||
        (!comm->revoked && vb_eager_try(vb_comm_peer(comm, to), envelope, &cursor)))
        return (struct replaced_send){&vb_request_finished, NULL};
    void *copy = vb_alloc(cursor.size);
    vb_cursor_pack(&cursor, copy, cursor.size);
    return (struct replaced_send){
        vb_isend(copy, cursor.size, vb_type_byte, to, tag, comm, VB_CHANNEL_USER), copy};
}

static int receive_and_wait(struct vb_request *send, void *buffer, int64_t count,
                            struct vb_type *type, int from, int tag, struct vb_comm *comm,
                            MPI_Status *status)
{
    comm = vb_comm_for_tag(comm, tag);
    vb_end_burst();
    if (send == &vb_request_finished && type->dense && !vb_device_memory &&
        vb_receive_from_ring(vb_displace(buffer, type->true_lb), count * type->size,
                             vb_rank_table_peek(&comm->peers, from), from, tag, comm, status))
        return MPI_SUCCESS;
    struct vb_request *receive = vb_irecv(buffer, count, type, from, tag, comm, VB_CHANNEL_USER);
    int error = vb_wait(send, MPI_STATUS_IGNORE);
    if (!error)
        return vb_wait(receive, status);
    // The sender may be waiting, in its turn, for what we could not send.
    vb_transfer_withdraw((struct vb_transfer *)receive, error);
    vb_request_set_error(receive, error);
    return vb_wait(receive, status);
}

int vb_sendrecv(const void *send_buffer, int64_t send_count, struct vb_type *send_type, int to,
                int send_tag, void *buffer, int64_t count, struct vb_type *type, int from, int tag,
                struct vb_comm *comm, MPI_Status *status)
{
    struct vb_request *send = vb_send_start(send_buffer, send_count, send_type, to, send_tag,
                                            vb_comm_for_tag(comm, send_tag), false);
    return receive_and_wait(send, buffer, count, type, from, tag, comm, status);
}

int vb_sendrecv_replace(void *buffer, int64_t count, struct vb_type *type, int to, int send_tag,
                        int from, int tag, struct vb_comm *comm, MPI_Status *status)
{
    struct replaced_send send = send_copy(buffer, count, type, to, send_tag, comm);
    int error = receive_and_wait(send.request, buffer, count, type, from, tag, comm, status);
    free(send.copy);
    return error;
}

static void destroy(struct vb_request *request)
{
    struct vb_comm *comm = (struct vb_comm *)request->owner;
    free(((struct exchange *)request)->copy);
    vb_pool_put(&request->endpoint->pools.exchanges, request);
    vb_comm_release(comm);
}

static const struct vb_request *inner(const struct vb_request *request)
{
    return ((const struct exchange *)request)->receive;
}

// Cancelling either half may complete the whole, which the caller still holds.
static int cancel(struct vb_request *request)
{
    struct exchange *exchange = (struct exchange *)request;
    if (exchange->receive)
        exchange->receive->kind->cancel(exchange->receive);
    if (exchange->send)
        exchange->send->kind->cancel(exchange->send);
    return MPI_SUCCESS;
}

static void half_finished(struct vb_request *half, void *context)
{
    struct exchange *exchange = context;
    if (exchange->request.kind->spans_endpoints)
        vb_lock_process();
    MPI_Status *status = &exchange->request.status;
    bool is_cancelled = vb_status_cancelled(status) || vb_status_cancelled(&half->status);
    if (half == exchange->receive) {
        vb_status_copy(status, &half->status);
        exchange->receive = NULL;
    } else {
        exchange->send = NULL;
    }
    vb_status_set_cancelled(status, is_cancelled);
    bool has_failed = half->status.MPI_ERROR == MPIX_ERR_PROC_FAILED;
    vb_request_absorb(&exchange->request, half);
    if (!exchange->send && !exchange->receive)
        vb_request_complete(&exchange->request);
    else if (has_failed && exchange->receive &&
             vb_holds(vb_bit_of(exchange->receive->endpoint))) // As in the blocking call.
        vb_transfer_withdraw((struct vb_transfer *)exchange->receive, MPIX_ERR_PROC_FAILED);
}

static struct vb_request *join(struct vb_request *send, void *copy, struct vb_request *receive,
                               struct vb_comm *comm, int tag)
{
    static const struct vb_request_kind kinds[] = {
        {.destroy = destroy, .cancel = cancel, .inner = inner},
        {.destroy = destroy, .cancel = cancel, .inner = inner, .spans_endpoints = true}};
    bool spans = send != &vb_request_finished && send->endpoint != receive->endpoint;
    if (spans)
        vb_lock_process();
    comm = spans ? comm->siblings[0] : vb_comm_for_tag(comm, tag);
    struct exchange *exchange =
        vb_pool_get(&comm->endpoint->pools.exchanges, sizeof(struct exchange));
    *exchange = (struct exchange){.send = send, .receive = receive, .copy = copy};
    vb_request_init(&exchange->request, &kinds[spans], comm->endpoint,
                    &vb_comm_retain(comm)->object);
    vb_request_then(receive, half_finished, exchange);
    vb_request_then(send, half_finished, exchange);
    return &exchange->request;
}

int vb_isendrecv(const void *send_buffer, int64_t send_count, struct vb_type *send_type, int to,
                 int send_tag, void *buffer, int64_t count, struct vb_type *type, int from, int tag,
                 struct vb_comm *comm, struct vb_request **request)
{
    struct vb_request *send = vb_send_start(send_buffer, send_count, send_type, to, send_tag,
                                            vb_comm_for_tag(comm, send_tag), false);
    *request =
        join(send, NULL,
             vb_irecv(buffer, count, type, from, tag, vb_comm_for_tag(comm, tag), VB_CHANNEL_USER),
             comm, tag);
    return MPI_SUCCESS;
}

int vb_isendrecv_replace(void *buffer, int64_t count, struct vb_type *type, int to, int send_tag,
                         int from, int tag, struct vb_comm *comm, struct vb_request **request)
{
    struct replaced_send send = send_copy(buffer, count, type, to, send_tag, comm);
    *request =
        join(send.request, send.copy,
             vb_irecv(buffer, count, type, from, tag, vb_comm_for_tag(comm, tag), VB_CHANNEL_USER),
             comm, tag);
    return MPI_SUCCESS;
}
