#include "p2p/generalized.h"
#include "p2p/explain.h"
#include "util/diagnostic.h"

struct generalized {
    struct vb_request request;
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release; // NULL once called.
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int outcome_of(const char *callback, int code)
{
    return code ? vb_fail(code, "the generalized request's %s returned %d.", callback, code) : code;
}

static void query(struct vb_request *request)
{
    struct generalized *user = (struct generalized *)request;
    if (!user->query)
        return;
    MPI_Status status = VB_STATUS_EMPTY;
    vb_endpoint_set own = vb_unlock();
    int code = user->query(user->state, &status);
    vb_lock_some(own);
    vb_status_copy(&request->status, &status);
    vb_request_clear_error(request); // An earlier query's has been reported.
    if (code)
        vb_request_set_error(request, outcome_of("query_fn", code));
}

static int dispose(struct vb_request *request)
{
    struct generalized *user = (struct generalized *)request;
    MPI_Grequest_free_function *release = user->release;
    if (!release)
        return MPI_SUCCESS;
    user->release = NULL;
    vb_endpoint_set own = vb_unlock();
    int code = release(user->state);
    vb_lock_some(own);
    return outcome_of("free_fn", code);
}

static void destroy(struct vb_request *request)
{
    vb_pool_put(&request->endpoint->pools.generalized, request);
}

static int cancel(struct vb_request *request)
{
    struct generalized *user = (struct generalized *)request;
    if (!user->cancel)
        return MPI_SUCCESS;
    bool is_done = vb_request_is_done(request);
    vb_endpoint_set own = vb_unlock();
    int code = user->cancel(user->state, is_done);
    vb_lock_some(own);
    return outcome_of("cancel_fn", code);
}

static void explain(VB_UNUSED const struct vb_request *request, struct vb_report *report)
{
    report->awaited = "its own call of MPI_Grequest_complete";
}

static const struct vb_request_kind kind = {
    .destroy = destroy, .cancel = cancel, .query = query, .dispose = dispose, .explain = explain};

int vb_generalized_start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                         MPI_Grequest_cancel_function *cancel_fn, void *state,
                         struct vb_request **request)
{
    struct generalized *user =
        vb_pool_get(&vb_main_endpoint.pools.generalized, sizeof(struct generalized));
    *user = (struct generalized){
        .query = query_fn, .release = free_fn, .cancel = cancel_fn, .state = state};
    vb_request_init(&user->request, &kind, &vb_main_endpoint, NULL);
    *request = &user->request;
    return MPI_SUCCESS;
}

int vb_generalized_complete(struct vb_request *request)
{
    if (request->kind != &kind || vb_request_is_done(request))
        return vb_fail(MPI_ERR_REQUEST,
                       "the request is not from MPI_Grequest_start, or is complete already.");
    int error = vb_request_is_freed(request) ? dispose(request) : MPI_SUCCESS;
    vb_request_complete(request);
    return error;
}
