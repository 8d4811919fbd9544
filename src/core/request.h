// Requests. Each layer embeds `struct vb_request` as the first member of its own kind.
#pragma once

#include "core/endpoint.h"
#include "core/status.h"
#include "util/object.h"
#include "util/sleep.h"

struct vb_report;
struct vb_request;

struct vb_request_kind {
    // Frees the memory of a request that is not active. Its object has been retired.
    void (*destroy)(struct vb_request *request);

    // The rest are optional.
    int (*start)(struct vb_request *request); // Makes the kind persistent.
    int (*cancel)(struct vb_request *request);
    // Brings `status` up to date on an application thread, when a finished request is looked at.
    void (*query)(struct vb_request *request);
    // Runs just before one of the user's calls frees the finished request, and may fail that call.
    int (*dispose)(struct vb_request *request);
    // The receive that an active request waits for in its turn, or NULL.
    const struct vb_request *(*inner)(const struct vb_request *request);
    // Tells a report on a hung job whom it waits for, unless those are the peers of the messages on
    // its communicator (p2p/explain.h).
    void (*explain)(const struct vb_request *request, struct vb_report *report);
    // Its parts are on other endpoints than its own, which is the main one.
    bool spans_endpoints;
};

enum vb_request_state {
    VB_REQUEST_ACTIVE,
    VB_REQUEST_DONE,
    VB_REQUEST_INACTIVE, // Persistent, and not started.
};

typedef void vb_continuation(struct vb_request *request, void *context);

// Handles to requests are checked, so keep their memory in a pool.
struct vb_request {
    struct vb_object object;
    const struct vb_request_kind *kind;
    struct vb_endpoint *endpoint;
    enum vb_request_state state;
    MPI_Status status; // MPI_ERROR is the outcome.
    char *failure;     // The text that goes with an error.

    // The communicator, window or file whose handler hears of errors, or NULL. The kind keeps it
    // alive until `destroy`.
    struct vb_object *owner;

    vb_continuation *then;
    void *then_context;
};

// Stands for every send that finished within its call. Freeing it does nothing.
VB_EXTERN struct vb_request vb_request_finished;

// The new request is active, or inactive if its kind is persistent. Its status is empty.
static inline void vb_request_init(struct vb_request *request, const struct vb_request_kind *kind,
                                   struct vb_endpoint *endpoint, struct vb_object *owner)
{
    vb_object_init(&request->object, VB_KIND_REQUEST);
    request->kind = kind;
    request->endpoint = endpoint;
    request->state = kind->start ? VB_REQUEST_INACTIVE : VB_REQUEST_ACTIVE;
    request->status = (MPI_Status)VB_STATUS_EMPTY;
    request->failure = NULL;
    request->owner = owner;
    request->then = NULL;
}

// Makes an inactive request active, with an empty status, and calls its kind's `start`.
int vb_request_start(struct vb_request *request);

// The continuation runs, and may free the request: do not touch it afterwards.
static inline void vb_request_complete(struct vb_request *request)
{
    request->state = VB_REQUEST_DONE;
    vb_sleepers_wake(vb_bit_of(request->endpoint), request);
    vb_continuation *then = request->then;
    if (then) {
        request->then = NULL;
        then(request, request->then_context);
    }
}

// Records an error and vb_failure() in the request, without completing it. The first one stays.
VB_COLD void vb_request_set_error(struct vb_request *request, int error_class);
void vb_request_clear_error(struct vb_request *request);

// Calls `then` when the request completes, on whichever thread; at once if it has.
void vb_request_then(struct vb_request *request, vb_continuation *then, void *context);

// The finished request's error class, with its text in vb_failure().
int vb_request_outcome(const struct vb_request *request);

// Takes over a finished request's error, if it has one, and frees that request.
void vb_request_absorb(struct vb_request *request, struct vb_request *part);

// Frees the request now, or when it completes.
void vb_request_free(struct vb_request *request);
bool vb_request_is_freed(const struct vb_request *request);

static inline bool vb_request_is_done(const struct vb_request *request)
{
    return request->state == VB_REQUEST_DONE;
}

// NULL for MPI_REQUEST_NULL and for what is no request.
static inline struct vb_request *vb_request_of(MPI_Request handle)
{
    return vb_object_of(handle, VB_KIND_REQUEST);
}

static inline MPI_Request vb_request_handle(struct vb_request *request)
{
    return request ? (MPI_Request)request : MPI_REQUEST_NULL;
}
