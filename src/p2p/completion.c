#include "p2p/completion.h"
#include "core/call.h"
#include "p2p/explain.h"
#include "p2p/transfer.h"
#include "p2p/wait.h"
#include "util/memory.h"

static const MPI_Status empty_status = VB_STATUS_EMPTY;

// NULL if there is nothing to wait for. The entry point has checked the handle.
static inline struct vb_request *started(MPI_Request handle)
{
    struct vb_request *request = (struct vb_request *)handle;
    return handle == MPI_REQUEST_NULL || request->state == VB_REQUEST_INACTIVE ? NULL : request;
}

VB_COLD static int wildcard_error(const struct vb_request *request)
{
    if (request->kind->spans_endpoints)
        vb_lock_all();
    if (request->kind->inner)
        request = request->kind->inner(request);
    if (!request || request->kind != &vb_transfer_kind)
        return MPI_SUCCESS;
    const struct vb_transfer *receive = (const struct vb_transfer *)request;
    struct vb_comm *comm = vb_transfer_comm(receive);
    bool is_wildcard = receive->stage == VB_STAGE_POSTED && !receive->peer && comm &&
                       receive->entry.envelope.context == comm->context + VB_CHANNEL_USER;
    return is_wildcard && vb_source_error(comm, MPI_ANY_SOURCE) ? MPIX_ERR_PROC_FAILED_PENDING
                                                                : MPI_SUCCESS;
}

// For an active request: MPIX_ERR_PROC_FAILED_PENDING, with vb_failure(), if it is a receive from
// any source that a failed rank might have been meant to serve. Else MPI_SUCCESS.
static inline int pending_error(const struct vb_request *request)
{
    return vb_unlikely(vb_peers.failures) ? wildcard_error(request) : MPI_SUCCESS;
}

static inline bool is_settled(const struct vb_request *request)
{
    return vb_request_is_done(request) || pending_error(request);
}

static void set_empty(MPI_Status *status)
{
    if (status != MPI_STATUS_IGNORE)
        *status = empty_status;
}

static inline void free_finished(struct vb_request *request)
{
    if (vb_likely(request->kind == &vb_transfer_kind && !request->failure))
        vb_transfer_free((struct vb_transfer *)request);
    else
        vb_request_free(request);
}

static int blame(const struct vb_request *request, int error)
{
    if (vb_unlikely(error) && request->owner)
        vb_blame(request->owner);
    return error;
}

// Gives the outcome of a settled request, and frees or deactivates it if it is done.
static inline int finish(enum vb_completion how, const MPI_Request *handle, MPI_Status *status)
{
    struct vb_request *request = (struct vb_request *)*handle;
    const struct vb_request_kind *kind = request->kind;
    if (vb_unlikely(!vb_request_is_done(request)))
        return blame(request, pending_error(request));
    if (kind->query)
        kind->query(request);
    vb_status_copy(status, &request->status);
    int error =
        request->status.MPI_ERROR ? blame(request, vb_request_outcome(request)) : MPI_SUCCESS;
    if (how == VB_GET_STATUS)
        return error;
    if (kind->start) {
        request->state = VB_REQUEST_INACTIVE;
        return error;
    }
    int last_error = kind->dispose ? kind->dispose(request) : MPI_SUCCESS;
    free_finished(request);
    *(MPI_Request *)handle = MPI_REQUEST_NULL;
    return error ? error : last_error;
}

int vb_wait(struct vb_request *request, MPI_Status *status)
{
    VB_WAIT_UNTIL(request->endpoint, is_settled(request), .request = request);
    if (vb_unlikely(!vb_request_is_done(request))) {
        // A blocking receive cannot be left pending.
        pending_error(request);
        vb_transfer_withdraw((struct vb_transfer *)request, MPIX_ERR_PROC_FAILED);
    }
    vb_status_copy(status, &request->status);
    int error = request->status.MPI_ERROR ? vb_request_outcome(request) : MPI_SUCCESS;
    free_finished(request);
    return error;
}

int vb_wait_for_handle(MPI_Request *handle, MPI_Status *status)
{
    struct vb_request *request = started(*handle);
    if (!request) {
        set_empty(status);
        return MPI_SUCCESS;
    }
    VB_WAIT_UNTIL(request->endpoint, is_settled(request), .request = request);
    return finish(VB_WAIT, handle, status);
}

int vb_complete_one(enum vb_completion how, const MPI_Request *handle, int *flag,
                    MPI_Status *status)
{
    int index;
    return vb_complete_any(how, 1, handle, &index, flag, status);
}

#define NONE_SETTLED (-1)

// The index of the first settled request, NONE_SETTLED, or MPI_UNDEFINED if none is started.
static int first_settled(int count, const MPI_Request *handles)
{
    int found = MPI_UNDEFINED;
    for (int index = 0; index < count; index++) {
        const struct vb_request *request = started(handles[index]);
        if (request && is_settled(request))
            return index;
        if (request)
            found = NONE_SETTLED;
    }
    return found;
}

// Where progress on the active requests is made: the endpoint of one, and a set with all.
struct places {
    struct vb_endpoint *first;
    vb_endpoint_set all;
};

static inline struct places places_of(int count, const MPI_Request *handles)
{
    if (vb_likely(!vb_peers.endpoints))
        return (struct places){&vb_main_endpoint, 0};
    struct places places = {&vb_endpoints[__builtin_ctz(vb_locks_held())], 0};
    for (int index = count - 1; index >= 0; index--) {
        const struct vb_request *request = started(handles[index]);
        if (request && !vb_request_is_done(request)) {
            places.first = request->endpoint;
            places.all |= vb_endpoints_of(request);
        }
    }
    return places;
}

static VB_ALWAYS_INLINE void test_once(int count, const MPI_Request *handles)
{
    struct places places = places_of(count, handles);
    if (!(places.all & ~vb_bit_of(places.first)) || !vb_progress_on(places.all))
        vb_progress_or_yield(places.first, NULL);
}

VB_NOINLINE static int await_settled(int count, const MPI_Request *handles)
{
    int found;
    struct places places = places_of(count, handles);
    struct vb_awaited_handles awaited = {handles, count, .needs_one = true};
    VB_WAIT_UNTIL(places.first, (found = first_settled(count, handles)) != NONE_SETTLED,
                  .also = places.all, .explain = vb_explain_handles, .subject = &awaited);
    return found;
}

static VB_ALWAYS_INLINE int find_settled(enum vb_completion how, int count,
                                         const MPI_Request *handles)
{
    vb_end_burst();
    int found = first_settled(count, handles);
    if (found != NONE_SETTLED)
        return found;
    if (how == VB_WAIT)
        return await_settled(count, handles);
    test_once(count, handles);
    return first_settled(count, handles);
}

int vb_complete_any(enum vb_completion how, int count, const MPI_Request *handles, int *index,
                    int *flag, MPI_Status *status)
{
    int found = find_settled(how, count, handles);
    *index = found < 0 ? MPI_UNDEFINED : found;
    if (flag)
        *flag = found < 0 ? found == MPI_UNDEFINED : vb_request_is_done(started(handles[found]));
    if (found == MPI_UNDEFINED)
        set_empty(status);
    return found < 0 ? MPI_SUCCESS : finish(how, &handles[found], status);
}

// The outcomes of one call that completes several requests. MPI_ERROR is written only if the call
// fails, and then in every status.
struct outcomes {
    MPI_Status *statuses;
    int count;
    bool has_errors;
    char *first_failure;
};

static inline MPI_Status *next_status(const struct outcomes *outcomes)
{
    return outcomes->statuses ? &outcomes->statuses[outcomes->count] : MPI_STATUS_IGNORE;
}

static inline void record(struct outcomes *outcomes, int error, int index)
{
    bool is_failure = error != MPI_SUCCESS && error != MPI_ERR_PENDING;
    if (vb_unlikely(is_failure) && !outcomes->first_failure)
        outcomes->first_failure = vb_format("request %d failed: %s", index, vb_failure());
    if (outcomes->statuses && (error || outcomes->has_errors)) {
        for (int earlier = 0; !outcomes->has_errors && earlier < outcomes->count; earlier++)
            outcomes->statuses[earlier].MPI_ERROR = MPI_SUCCESS;
        next_status(outcomes)->MPI_ERROR = error;
        outcomes->has_errors = true;
    }
    outcomes->count++;
}

static int conclude(struct outcomes *outcomes)
{
    if (vb_likely(!outcomes->first_failure))
        return MPI_SUCCESS;
    vb_failure_set("%s", outcomes->first_failure);
    free(outcomes->first_failure);
    return MPI_ERR_IN_STATUS;
}

// Once a peer has failed, the other requests may never finish.
VB_COLD static bool any_is_lost(int count, const MPI_Request *handles)
{
    for (int index = 0; index < count; index++) {
        const struct vb_request *request = started(handles[index]);
        if (request &&
            (vb_request_is_done(request) ? request->status.MPI_ERROR == MPIX_ERR_PROC_FAILED
                                         : pending_error(request) != MPI_SUCCESS))
            return true;
    }
    return false;
}

// `*done` counts the leading requests known to be finished.
static bool all_are_settled(int count, const MPI_Request *handles, int *done)
{
    for (; *done < count; ++*done) {
        const struct vb_request *request = started(handles[*done]);
        if (request && !vb_request_is_done(request))
            return vb_unlikely(vb_peers.failures) && any_is_lost(count, handles);
    }
    return true;
}

// Frees messages' requests one by one while later ones are still on their way. Stops at the first
// that needs more care, and returns its index.
static int wait_for_plain_transfers(int count, MPI_Request *handles)
{
    for (int index = 0; index < count; index++) {
        struct vb_request *request = (struct vb_request *)handles[index];
        if (request != &vb_request_finished && handles[index] != MPI_REQUEST_NULL) {
            if (request->kind != &vb_transfer_kind)
                return index;
            VB_WAIT_UNTIL(request->endpoint, vb_request_is_done(request) || vb_peers.failures,
                          .request = request);
            if (!vb_request_is_done(request) || request->failure)
                return index;
            vb_transfer_free((struct vb_transfer *)request);
        }
        handles[index] = MPI_REQUEST_NULL;
    }
    return count;
}

int vb_complete_all(enum vb_completion how, int count, const MPI_Request *handles, int *flag,
                    MPI_Status *statuses)
{
    int done = 0;
    vb_end_burst();
    if (how == VB_WAIT) {
        if (statuses == MPI_STATUSES_IGNORE)
            done = wait_for_plain_transfers(count, (MPI_Request *)handles);
        if (done == count)
            return MPI_SUCCESS;
        struct places places = places_of(count, handles);
        struct vb_awaited_handles awaited = {handles, count, .needs_one = false};
        VB_WAIT_UNTIL(places.first, all_are_settled(count, handles, &done), .also = places.all,
                      .explain = vb_explain_handles, .subject = &awaited);
    } else {
        if (!all_are_settled(count, handles, &done))
            test_once(count, handles);
        bool settled = all_are_settled(count, handles, &done);
        *flag = done == count;
        if (!settled)
            return MPI_SUCCESS;
    }
    struct outcomes outcomes = {.statuses = statuses};
    for (int index = 0; index < count; index++) {
        const struct vb_request *request = started(handles[index]);
        int error = MPI_SUCCESS;
        if (!request)
            set_empty(next_status(&outcomes));
        else
            error = is_settled(request) ? finish(how, &handles[index], next_status(&outcomes))
                                        : MPI_ERR_PENDING;
        record(&outcomes, error, index);
    }
    return conclude(&outcomes);
}

int vb_complete_some(enum vb_completion how, int count, const MPI_Request *handles, int *done_count,
                     int *indices, MPI_Status *statuses)
{
    // Sends that finished at once must not keep the others from making progress.
    struct places places = places_of(count, handles);
    vb_progress(places.first);
    if (places.all & ~vb_bit_of(places.first))
        vb_progress_on(places.all & ~vb_bit_of(places.first));
    int first = find_settled(how, count, handles);
    struct outcomes outcomes = {.statuses = statuses};
    for (int index = first; index >= 0 && index < count; index++) {
        const struct vb_request *request = started(handles[index]);
        if (request && is_settled(request)) {
            indices[outcomes.count] = index;
            record(&outcomes, finish(how, &handles[index], next_status(&outcomes)), index);
        }
    }
    *done_count = first == MPI_UNDEFINED ? MPI_UNDEFINED : outcomes.count;
    return conclude(&outcomes);
}
