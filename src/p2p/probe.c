#include "p2p/probe.h"
#include "p2p/completion.h"
#include "p2p/explain.h"
#include "p2p/receive.h"
#include "p2p/unexpected.h"

struct vb_message {
    struct vb_object object;
    struct vb_unexpected *arrival;
    struct vb_comm *comm;
};

static void describe(MPI_Status *status, const struct vb_unexpected *arrival)
{
    vb_status_describe(status, arrival->envelope.source, arrival->envelope.tag,
                       vb_unexpected_bytes(arrival));
}

static MPI_Message claim(struct vb_unexpected *arrival, struct vb_comm *comm)
{
    struct vb_message *message =
        vb_pool_get(&comm->endpoint->pools.messages, sizeof(struct vb_message));
    vb_object_init(&message->object, VB_KIND_MESSAGE);
    message->comm = vb_comm_retain(comm);
    message->arrival = arrival;
    vb_unexpected_dequeue(arrival);
    return (MPI_Message)message;
}

static struct vb_unexpected *look_for(int rank, int tag, struct vb_comm *comm, bool waits)
{
    struct vb_envelope wanted = vb_envelope_from(comm, VB_CHANNEL_USER, rank, tag);
    struct vb_peer *peer = rank == MPI_ANY_SOURCE ? &vb_any_peer : vb_comm_peer(comm, rank);
    if (waits) {
        VB_WAIT_UNTIL(comm->endpoint,
                      vb_unexpected_find(comm->endpoint, wanted) || vb_source_error(comm, rank),
                      .peer = peer, .explain = vb_explain_probe, .subject = &wanted);
    } else if (!vb_unexpected_find(comm->endpoint, wanted)) {
        vb_progress_or_yield(comm->endpoint, peer);
    }
    return comm->revoked ? NULL : vb_unexpected_find(comm->endpoint, wanted);
}

int vb_probe(int rank, int tag, struct vb_comm *comm, int *flag, MPI_Message *message,
             MPI_Status *status)
{
    struct vb_unexpected *arrival = rank == MPI_PROC_NULL ? NULL : look_for(rank, tag, comm, !flag);
    if (flag)
        *flag = arrival || rank == MPI_PROC_NULL;
    if (rank == MPI_PROC_NULL) {
        vb_status_describe(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        if (message)
            *message = MPI_MESSAGE_NO_PROC;
        return MPI_SUCCESS;
    }
    if (arrival)
        describe(status, arrival);
    if (message)
        *message = arrival ? claim(arrival, comm) : MPI_MESSAGE_NULL;
    return arrival ? MPI_SUCCESS : vb_source_error(comm, rank);
}

vb_endpoint_set vb_locks_of_message(const MPI_Message *handle)
{
    const struct vb_message *message = handle ? vb_object_of(*handle, VB_KIND_MESSAGE) : NULL;
    return message ? vb_bit_of(message->comm->endpoint) : VB_ALL_ENDPOINTS;
}

int vb_message_start_receive(void *buffer, int64_t count, struct vb_type *type, MPI_Message *handle,
                             struct vb_request **request)
{
    if (*handle == MPI_MESSAGE_NO_PROC) {
        *request = vb_receive_from_nobody(&vb_main_endpoint);
    } else {
        struct vb_message *message = (struct vb_message *)*handle;
        struct vb_unexpected *arrival = message->arrival;
        struct vb_transfer *receive =
            vb_receive_new(message->comm, arrival->from, arrival->envelope, buffer, count, type);
        vb_receive_take(receive, arrival);
        *request = &receive->request;
        vb_comm_release(message->comm);
        vb_object_retire(&message->object);
        vb_pool_put(&receive->request.endpoint->pools.messages, message);
    }
    *handle = MPI_MESSAGE_NULL;
    return MPI_SUCCESS;
}

int vb_message_receive(void *buffer, int64_t count, struct vb_type *type, MPI_Message *message,
                       MPI_Status *status)
{
    struct vb_request *request;
    vb_message_start_receive(buffer, count, type, message, &request);
    return vb_wait_for_handle(&(MPI_Request){vb_request_handle(request)}, status);
}
