#include "p2p/persistent.h"
#include "p2p/buffered.h"
#include "p2p/send.h"

struct persistent {
    struct vb_request request;
    struct vb_request *current; // While active.
    void *buffer;
    int64_t count;
    struct vb_type *type;
    int rank, tag;
    enum vb_send_mode mode;
    bool is_send;
};

static void destroy(struct vb_request *request)
{
    struct vb_comm *comm = (struct vb_comm *)request->owner;
    vb_type_release(((struct persistent *)request)->type);
    vb_pool_put(&request->endpoint->pools.persistent, request);
    vb_comm_release(comm);
}

static void finished(struct vb_request *current, void *context)
{
    struct persistent *persistent = context;
    persistent->current = NULL;
    vb_status_copy(&persistent->request.status, &current->status);
    vb_request_absorb(&persistent->request, current);
    vb_request_complete(&persistent->request);
}

static int start(struct vb_request *request)
{
    struct persistent *call = (struct persistent *)request;
    struct vb_comm *comm = (struct vb_comm *)request->owner;
    if (!call->is_send)
        call->current = vb_irecv(call->buffer, call->count, call->type, call->rank, call->tag, comm,
                                 VB_CHANNEL_USER);
    else if (call->mode == VB_SEND_BUFFERED)
        vb_buffered_isend(call->buffer, call->count, call->type, call->rank, call->tag, comm,
                          &call->current);
    else
        call->current = vb_send_start(call->buffer, call->count, call->type, call->rank, call->tag,
                                      comm, call->mode == VB_SEND_SYNCHRONOUS);
    vb_request_then(call->current, finished, call);
    return MPI_SUCCESS;
}

static int cancel(struct vb_request *request)
{
    struct vb_request *current = ((struct persistent *)request)->current;
    return current ? current->kind->cancel(current) : MPI_SUCCESS;
}

static const struct vb_request *inner(const struct vb_request *request)
{
    return ((const struct persistent *)request)->current;
}

static struct vb_request *make(struct persistent arguments, struct vb_comm *comm)
{
    static const struct vb_request_kind kind = {
        .destroy = destroy, .start = start, .cancel = cancel, .inner = inner};
    struct persistent *persistent =
        vb_pool_get(&comm->endpoint->pools.persistent, sizeof(struct persistent));
    *persistent = arguments;
    vb_type_retain(persistent->type);
    vb_request_init(&persistent->request, &kind, comm->endpoint, &vb_comm_retain(comm)->object);
    return &persistent->request;
}

int vb_send_init(const void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                 struct vb_comm *comm, enum vb_send_mode mode, struct vb_request **request)
{
    *request = make((struct persistent){.buffer = (void *)buffer,
                                        .count = count,
                                        .type = type,
                                        .rank = rank,
                                        .tag = tag,
                                        .mode = mode,
                                        .is_send = true},
                    comm);
    return MPI_SUCCESS;
}

int vb_receive_init(void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                    struct vb_comm *comm, struct vb_request **request)
{
    *request = make(
        (struct persistent){
            .buffer = buffer, .count = count, .type = type, .rank = rank, .tag = tag},
        comm);
    return MPI_SUCCESS;
}
