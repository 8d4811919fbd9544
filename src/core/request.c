#include "core/request.h"
#include "core/status.h"
#include "util/diagnostic.h"
#include "util/memory.h"

static void keep(VB_UNUSED struct vb_request *request)
{
}

static const struct vb_request_kind finished_kind = {.destroy = keep};

struct vb_request vb_request_finished = {.object = {.kind = VB_KIND_REQUEST, .references = 1},
                                         .kind = &finished_kind,
                                         .endpoint = &vb_main_endpoint,
                                         .state = VB_REQUEST_DONE,
                                         .status = VB_STATUS_EMPTY};

void vb_request_clear_error(struct vb_request *request)
{
    free(request->failure);
    request->failure = NULL;
    request->status.MPI_ERROR = MPI_SUCCESS;
}

int vb_request_start(struct vb_request *request)
{
    vb_request_clear_error(request);
    request->status = (MPI_Status)VB_STATUS_EMPTY;
    request->state = VB_REQUEST_ACTIVE;
    int error = request->kind->start(request);
    if (error)
        request->state = VB_REQUEST_INACTIVE;
    return error;
}

void vb_request_set_error(struct vb_request *request, int error_class)
{
    if (request->status.MPI_ERROR)
        return;
    request->status.MPI_ERROR = error_class;
    request->failure = vb_format("%s", vb_failure());
}

void vb_request_then(struct vb_request *request, vb_continuation *then, void *context)
{
    if (request->state == VB_REQUEST_ACTIVE) {
        request->then = then;
        request->then_context = context;
    } else {
        then(request, context);
    }
}

int vb_request_outcome(const struct vb_request *request)
{
    if (vb_unlikely(request->failure))
        vb_failure_set("%s", request->failure);
    return request->status.MPI_ERROR;
}

static void destroy(struct vb_request *request, VB_UNUSED void *context)
{
    if (vb_unlikely(request->failure))
        free(request->failure);
    vb_object_retire(&request->object);
    request->kind->destroy(request);
}

void vb_request_free(struct vb_request *request)
{
    if (request != &vb_request_finished)
        vb_request_then(request, destroy, NULL);
}

bool vb_request_is_freed(const struct vb_request *request)
{
    return request->then == destroy;
}

void vb_request_absorb(struct vb_request *request, struct vb_request *part)
{
    int error = vb_request_outcome(part);
    if (error)
        vb_request_set_error(request, error);
    vb_request_free(part);
}
