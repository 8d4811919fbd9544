// Requests and statuses, but for completion.
#include "generated/requests.h"
#include "core/call.h"
#include "p2p/completion.h"

static int fail_on(const struct vb_request *request, int error)
{
    if (error && request->owner)
        vb_blame(request->owner);
    return error;
}

static int cancel(struct vb_request *request)
{
    if (request->state == VB_REQUEST_INACTIVE)
        return fail_on(request, vb_fail(MPI_ERR_REQUEST, "the persistent request is not started."));
    return request->kind->cancel ? fail_on(request, request->kind->cancel(request)) : MPI_SUCCESS;
}

int vb_api_cancel(MPI_Request *request)
{
    return cancel(vb_request_of(*request));
}

int vb_api_request_free(MPI_Request *request)
{
    struct vb_request *freed = vb_request_of(*request);
    int error = vb_request_is_done(freed) && freed->kind->dispose
                    ? fail_on(freed, freed->kind->dispose(freed))
                    : MPI_SUCCESS;
    vb_request_free(freed);
    *request = MPI_REQUEST_NULL;
    return error;
}

int vb_api_request_get_status(struct vb_request *request, int *flag, MPI_Status *status)
{
    return vb_complete_one(VB_GET_STATUS, &(MPI_Request){vb_request_handle(request)}, flag, status);
}

static int start(struct vb_request *request)
{
    if (!request->kind->start)
        return fail_on(request, vb_fail(MPI_ERR_REQUEST, "the request is not persistent. Make it "
                                                         "with a call that ends in _init."));
    if (request->state != VB_REQUEST_INACTIVE)
        return fail_on(request, vb_fail(MPI_ERR_REQUEST, "the request is active. Complete it with "
                                                         "MPI_Wait or MPI_Test first."));
    return fail_on(request, vb_request_start(request));
}

int vb_api_start(MPI_Request *request)
{
    return start(vb_request_of(*request));
}

int vb_api_startall(int count, MPI_Request *array_of_requests)
{
    int error = MPI_SUCCESS;
    for (int index = 0; !error && index < count; index++)
        error = start(vb_request_of(array_of_requests[index]));
    return error;
}
