#include "mpit/operations.h"
#include "boot/boot.h"
#include "core/comm.h"
#include "core/request.h"
#include "generated/calls.h"
#include "mpit/arrows.h"
#include "mpit/trace.h"
#include "p2p/partitioned.h"
#include "util/clock.h"
#include "util/memory.h"

// Viewers tie an arrow to the call around its end, and hold times as doubles.
#define MARK_INSET 10

struct operation {
    struct vb_trace_record record; // Of the call that made it, with its arguments.
    void *handle;                  // Its key among the `known`, or NULL.
    int references;                // From there, and from open calls.
    bool is_active, is_cancelling, is_complete;
    MPI_Status status; // Once it is complete, if it is a message.
    // By enum vb_direction.
    bool has_route[2];
    struct vb_route routes[2];
    struct vb_arrow_end *ends[2];
};

struct traced_call {
    struct vb_list link;
    struct traced_call *outer; // The one whose callback made it, or NULL.
    struct vb_trace_record record;
    struct vb_handles handles;
    struct operation *own;    // The one that it makes, or NULL.
    struct operation **given; // By index among its requests; NULL where there is none to follow.
    int given_count, given_room;
};

static bool is_paused;
static struct vb_map known;
static struct vb_list open_calls = VB_LIST_INIT(open_calls); // On all threads.
static _Thread_local struct traced_call *innermost;
static struct vb_pool operation_pool, call_pool;

static void release(struct operation *operation)
{
    if (--operation->references == 0)
        vb_pool_put(&operation_pool, operation);
}

static void remember(struct operation *operation, void *handle)
{
    operation->handle = handle;
    operation->references++;
    vb_map_put(&known, vb_key((uintptr_t)handle), operation);
}

// Another thread may have got the same handle since it was freed.
static void forget(struct operation *operation)
{
    struct vb_key key = vb_key((uintptr_t)operation->handle);
    if (vb_map_get(&known, key) == operation)
        vb_map_remove(&known, key);
    operation->references -= operation->handle != NULL;
    operation->handle = NULL;
}

static struct operation *find(const void *handle)
{
    struct operation *operation = vb_map_get(&known, vb_key((uintptr_t)handle));
    if (operation)
        operation->references++;
    return operation;
}

static struct operation *new_operation(const struct vb_trace_record *call)
{
    struct operation *operation = vb_pool_get(&operation_pool, sizeof *operation);
    *operation = (struct operation){.record = *call, .references = 1};
    operation->record.kind = VB_TRACE_OPERATION;
    return operation;
}

// Each job has a trace of its own, so a message to another has no arrow.
static void find_route(struct operation *operation, enum vb_direction way,
                       const struct vb_comm *comm)
{
    int rank = operation->record.ranks[way], tag = operation->record.tags[way];
    if (rank == MPI_PROC_NULL)
        return;
    operation->routes[way] =
        way == VB_OUTGOING
            ? (struct vb_route){comm->context, vb_comm_peer_id(comm, rank), comm->rank, tag}
            : (struct vb_route){comm->context, vb_boot.rank, rank, tag};
    operation->has_route[way] = operation->routes[way].receiver < vb_boot.size;
}

static void begin(struct operation *operation)
{
    operation->is_active = true;
    operation->is_cancelling = operation->is_complete = false;
    for (int way = 0; way < 2; way++)
        if (operation->has_route[way])
            operation->ends[way] = vb_arrow_post(way, operation->routes[way]);
}

// One that is freed before it is complete still matches, unless it is being cancelled.
static enum vb_fate fate_of(const struct operation *operation)
{
    int error = operation->status.MPI_ERROR;
    if (!operation->is_complete)
        return operation->is_cancelling ? VB_FATE_UNKNOWN : VB_FATE_MATCHED;
    if (vb_status_cancelled(&operation->status)) // Of an exchange, perhaps only a half.
        return operation->has_route[0] && operation->has_route[1] ? VB_FATE_UNKNOWN
                                                                  : VB_FATE_WITHDRAWN;
    if (error == MPI_SUCCESS || error == MPI_ERR_TRUNCATE)
        return VB_FATE_MATCHED;
    return error == MPI_ERR_BUFFER ? VB_FATE_WITHDRAWN : VB_FATE_UNKNOWN;
}

static void settle(struct operation *operation, enum vb_direction way)
{
    if (operation->ends[way])
        vb_arrow_settle(operation->ends[way], fate_of(operation),
                        operation->is_complete ? &operation->status : NULL);
    operation->ends[way] = NULL;
}

static void finish(struct operation *operation)
{
    settle(operation, VB_OUTGOING);
    settle(operation, VB_INCOMING);
    operation->is_active = false;
}

// The call that completes a request frees it, and may be given no status. The arrow's head waits
// for that call; and a partitioned send may complete within the call that is to mark its tail.
static void completed(struct vb_request *request, void *context)
{
    struct operation *operation = context;
    operation->status = request->status;
    operation->is_complete = true;
    if (operation->record.function != VB_MPI_Psend_init)
        settle(operation, VB_OUTGOING);
}

static void watch(struct operation *operation)
{
    vb_request_then(operation->handle, completed, operation);
}

static bool starts(int function)
{
    return function == VB_MPI_Start || function == VB_MPI_Startall;
}

static uint16_t thread_number(void)
{
    static uint16_t threads;
    static _Thread_local uint16_t number;
    return number ? number : (number = ++threads);
}

static void take_requests(struct traced_call *call)
{
    int function = call->record.function;
    call->given_count = call->handles.request_count;
    if (call->given_count > call->given_room) {
        call->given_room = call->given_count;
        call->given = vb_realloc(call->given, call->given_room, sizeof(void *));
    }
    for (int index = 0; index < call->given_count; index++) {
        struct operation *operation = find(call->handles.requests[index]);
        if (operation && operation->is_active && starts(function)) { // The call fails.
            release(operation);
            operation = NULL;
        }
        call->given[index] = operation;
        if (operation && starts(function))
            begin(operation);
        for (int way = 0; operation && function == VB_MPI_Cancel && way < 2; way++)
            if (operation->ends[way]) {
                operation->is_cancelling = true;
                vb_arrow_note_cancel(operation->ends[way]);
            }
    }
}

static struct operation *make_operation(const struct traced_call *call, const struct vb_comm *comm)
{
    int function = call->record.function;
    struct operation *operation =
        call->handles.message && vb_call_receives(function) ? find(*call->handles.message) : NULL;
    if (operation) { // Its probe has posted it.
        forget(operation);
        operation->record.function = function;
        operation->is_complete = false;
        return operation;
    }
    if (!call->handles.created && !call->handles.status && !vb_call_sends(function))
        return NULL;
    operation = new_operation(&call->record);
    if (function == VB_MPI_Precv_init) { // Its source is called `dest`.
        struct vb_trace_record *record = &operation->record;
        record->ranks[VB_INCOMING] = record->ranks[VB_OUTGOING];
        record->tags[VB_INCOMING] = record->tags[VB_OUTGOING];
        record->ranks[VB_OUTGOING] = record->tags[VB_OUTGOING] = MPI_UNDEFINED;
    }
    if (comm && vb_call_sends(function))
        find_route(operation, VB_OUTGOING, comm);
    if (comm && (vb_call_receives(function) || call->handles.message))
        find_route(operation, VB_INCOMING, comm);
    if (!vb_call_persists(function) && !call->handles.message)
        begin(operation);
    return operation;
}

void vb_operations_enter(const struct vb_observation *call, const struct vb_handles *handles)
{
    const struct vb_comm *comm =
        call->owner && call->owner->kind == VB_KIND_COMM ? (struct vb_comm *)call->owner : NULL;
    struct traced_call *open = vb_pool_get(&call_pool, sizeof *open);
    open->record = (struct vb_trace_record){.start = call->entered_at,
                                            .bytes = {call->bytes[0], call->bytes[1]},
                                            .ranks = {call->ranks[0], call->ranks[1]},
                                            .tags = {call->tags[0], call->tags[1]},
                                            .context = comm ? comm->context + 1 : 0,
                                            .function = call->function,
                                            .thread = thread_number()};
    open->handles = *handles;
    open->own = make_operation(open, comm);
    take_requests(open);
    open->outer = innermost;
    innermost = open;
    vb_list_append(&open_calls, &open->link);
}

// A send's arrow leaves as its call begins, and a receive's arrives as its call ends.
static void mark(struct operation *operation, enum vb_direction way,
                 const struct vb_trace_record *call)
{
    int64_t inset = vb_min(MARK_INSET, (call->end - call->start) / 2);
    int64_t time = way == VB_OUTGOING ? call->start + inset : call->end - inset;
    if (operation->ends[way])
        vb_arrow_mark(operation->ends[way], (struct vb_mark){time, call->thread});
}

static void show(const struct operation *operation, struct vb_trace_record *call)
{
    struct vb_trace_record record = operation->record;
    const MPI_Status *status = &operation->status;
    if (operation->is_complete) {
        record.error = status->MPI_ERROR;
        record.is_cancelled = vb_status_cancelled(status);
    }
    if (operation->is_complete && record.tags[VB_INCOMING] != MPI_UNDEFINED &&
        !record.is_cancelled && (!record.error || record.error == MPI_ERR_TRUNCATE)) {
        if (!vb_call_is_partitioned(record.function)) {
            record.ranks[VB_INCOMING] = status->MPI_SOURCE;
            record.tags[VB_INCOMING] = status->MPI_TAG;
        }
        record.bytes[VB_INCOMING] = vb_status_bytes(status);
    }
    record.is_unfinished = call->is_unfinished && !operation->is_complete;
    vb_trace_add(&record);
    call->has_operations = true;
}

static void leave_given(struct traced_call *call, int index, bool is_recorded)
{
    struct operation *operation = call->given[index];
    const struct vb_request *request = operation->handle;
    bool is_gone = call->handles.requests[index] == MPI_REQUEST_NULL;
    bool is_inactive = !is_gone && request && request->state == VB_REQUEST_INACTIVE;
    if (starts(call->record.function) && is_inactive) {
        operation->status = (MPI_Status){.MPI_ERROR = MPI_ERR_BUFFER}; // It has posted nothing.
        operation->is_complete = true;
        finish(operation);
    } else if (starts(call->record.function)) {
        if (is_recorded) {
            mark(operation, VB_OUTGOING, &call->record);
            show(operation, &call->record);
        }
        watch(operation);
    } else if (operation->is_active && (is_gone || is_inactive)) {
        if (is_recorded && call->record.function != VB_MPI_Request_free) {
            mark(operation, VB_INCOMING, &call->record);
            show(operation, &call->record);
        }
        finish(operation);
    }
    if (is_gone)
        forget(operation);
    release(operation);
}

static void adopt_request(struct operation *operation, struct traced_call *call)
{
    static uint64_t requests;
    struct vb_request *request = vb_distinct_request(call->handles.created);
    call->record.id = operation->record.id = ++requests;
    remember(operation, request);
    if (vb_call_is_partitioned(call->record.function)) {
        enum vb_direction way = vb_call_sends(call->record.function) ? VB_OUTGOING : VB_INCOMING;
        operation->record.bytes[way] = vb_partitioned_bytes(request);
        if (operation->has_route[way])
            operation->routes[way].context = vb_arrow_pair(way, operation->routes[way]);
    }
    if (vb_call_persists(call->record.function))
        return;
    operation->is_active = true;
    watch(operation);
}

// A matched probe takes its message as it ends.
static void adopt_message(struct operation *operation, MPI_Message message)
{
    operation->routes[VB_INCOMING].source = operation->record.ranks[VB_INCOMING] =
        operation->status.MPI_SOURCE;
    operation->routes[VB_INCOMING].tag = operation->record.tags[VB_INCOMING] =
        operation->status.MPI_TAG;
    operation->record.bytes[VB_INCOMING] = vb_status_bytes(&operation->status);
    begin(operation);
    remember(operation, message);
}

static void leave_blocking(struct operation *operation, struct traced_call *call, bool is_recorded)
{
    const struct vb_handles *handles = &call->handles;
    int error = call->record.error;
    bool has_found = handles->status && (!error || error == MPI_ERR_TRUNCATE) &&
                     (!handles->flag || *handles->flag) &&
                     handles->status->MPI_SOURCE != MPI_PROC_NULL;
    operation->status = has_found ? *handles->status : (MPI_Status)VB_STATUS_EMPTY;
    operation->status.MPI_ERROR = error;
    operation->is_complete = true;
    if (has_found && is_recorded) {
        mark(operation, VB_INCOMING, &call->record);
        show(operation, &call->record);
    }
    if (has_found && handles->message && !vb_call_receives(call->record.function))
        adopt_message(operation, *handles->message);
    else
        finish(operation);
}

// A partitioned send's arrow leaves with its last partition.
static void mark_partition(const struct traced_call *call)
{
    int function = call->record.function;
    if (function != VB_MPI_Pready && function != VB_MPI_Pready_range &&
        function != VB_MPI_Pready_list)
        return;
    struct operation *operation = find(call->handles.request);
    if (!operation)
        return;
    mark(operation, VB_OUTGOING, &call->record);
    release(operation);
}

void vb_operations_leave(int64_t end, int error)
{
    struct traced_call *call = innermost;
    bool is_recorded = !is_paused && vb_trace_has_room();
    call->record.end = end;
    call->record.error = error;
    for (int index = 0; index < call->given_count; index++)
        if (call->given[index])
            leave_given(call, index, is_recorded);
    if (is_recorded)
        mark_partition(call);
    if (call->own) {
        if (is_recorded)
            mark(call->own, VB_OUTGOING, &call->record);
        if (call->handles.created && !error)
            adopt_request(call->own, call);
        else
            leave_blocking(call->own, call, is_recorded);
        release(call->own);
    }
    if (!is_paused)
        vb_trace_add_call(&call->record);
    innermost = call->outer;
    vb_list_remove(&call->link);
    vb_pool_put(&call_pool, call);
}

void vb_operations_pause(bool pauses)
{
    is_paused = pauses;
}

void vb_operations_add_unfinished(void)
{
    if (is_paused)
        return;
    VB_LIST_EACH (link, &open_calls) {
        const struct traced_call *call = VB_CONTAINER(link, struct traced_call, link);
        struct vb_trace_record record = call->record;
        record.end = vb_now();
        record.is_unfinished = true;
        for (int index = 0; index < call->given_count; index++) {
            struct operation *operation = call->given[index];
            if (!operation || !operation->is_active)
                continue;
            if (operation->is_complete && fate_of(operation) == VB_FATE_MATCHED)
                mark(operation, VB_INCOMING, &record);
            show(operation, &record);
        }
        if (call->own)
            mark(call->own, VB_OUTGOING, &record);
        vb_trace_add(&record);
    }
}
