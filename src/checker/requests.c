#include "checker/requests.h"
#include "boot/boot.h"
#include "checker/collective_buffers.h"
#include "checker/collectives.h"
#include "checker/findings.h"
#include "checker/messages.h"
#include "checker/partitions.h"
#include "checker/window_origin.h"
#include "core/request.h"
#include "generated/calls.h"
#include "p2p/progress.h"

#define EACH_USE(use, first) for (struct vb_buffer_use *use = (first); use; (use) = (use)->next)

#define MOST_LOOKED_UP 32

static struct vb_map by_request;
static struct vb_map split_accesses; // By file, between a split collective's two calls.
static bool has_persistent;
static struct vb_pool pool;

static void release(struct vb_checked_operation *operation)
{
    if (!operation || --operation->references)
        return;
    vb_messages_free(operation);
    vb_buffer_uses_free(operation->uses);
    vb_buffer_uses_free(operation->ready_partitions);
    vb_comparison_release(operation->comparison);
    vb_pool_put(&pool, operation);
}

// Another thread may have got the same handle since it was freed.
static void forget_request(struct vb_checked_operation *operation)
{
    struct vb_key key = vb_key((uintptr_t)operation->request);
    if (vb_map_get(&by_request, key) == operation)
        vb_map_remove(&by_request, key);
    operation->references -= operation->request != NULL;
    operation->request = NULL;
}

static bool is_partitioned(const struct vb_checked_operation *operation)
{
    return vb_call_is_partitioned(operation->site->function);
}

static struct vb_buffer_use *uses_of(struct vb_checked_call *call)
{
    const struct vb_details *details = &call->details;
    if (details->collective)
        return vb_collective_buffers(call->site, call->comm, details->collective);
    struct vb_buffer_use *first = NULL, **end = &first;
    for (size_t at = 0; at < VB_LENGTH(details->buffers) && !call->is_on_window; at++) {
        struct vb_buffer_argument buffer = details->buffers[at];
        if (vb_call_is_partitioned(call->facts.function))
            buffer.count *= vb_max(details->partitions, 0);
        bool is_incoming = buffer.is_written && !vb_call_is_partitioned(call->facts.function);
        bool is_void =
            call->facts.ranks[is_incoming ? VB_INCOMING : VB_OUTGOING] == MPI_PROC_NULL ||
            (call->handles.message && *call->handles.message == MPI_MESSAGE_NO_PROC);
        if (!is_void && (*end = vb_buffer_use_of(call->site, &buffer)))
            end = &(*end)->next;
    }
    return first;
}

// A partitioned request's buffer is in use only in parts. A callback may get a pending buffer from
// MPI itself, as a reduction does.
static void begin(struct vb_checked_operation *operation, const struct vb_checked_call *call)
{
    operation->is_active = true;
    operation->is_known_complete = operation->is_cancelled = false;
    EACH_USE (use, operation->uses) {
        vb_buffer_use_check(use);
        if (!is_partitioned(operation) && !call->outer)
            vb_buffer_use_begin(use);
    }
}

static void guard(struct vb_checked_operation *operation)
{
    EACH_USE (use, is_partitioned(operation) ? NULL : operation->uses)
        vb_buffer_use_guard(use);
}

static void free_buffers(struct vb_checked_operation *operation, const struct vb_site *completion)
{
    EACH_USE (use, operation->uses)
        vb_buffer_use_end(use, completion);
    EACH_USE (use, operation->ready_partitions)
        vb_buffer_use_end(use, completion);
    vb_buffer_uses_free(operation->ready_partitions);
    operation->ready_partitions = NULL;
    if (operation->access)
        vb_access_end_request(operation, completion);
}

static void make_operation(struct vb_checked_call *call)
{
    int function = call->facts.function;
    struct vb_checked_operation *operation = call->own = vb_pool_get(&pool, sizeof *operation);
    *operation = (struct vb_checked_operation){
        .site = call->site, .call_number = call->number, .references = 1};
    operation->uses = uses_of(call);
    if (vb_call_is_partitioned(function))
        operation->partition = call->details.buffers[0];
    else
        vb_messages_describe(call, operation);
    if (!vb_call_persists(function))
        begin(operation, call);
    if (vb_call_is_collective(function) && call->comm)
        operation->comparison = vb_comparison_start(call->site, call->comm, &call->details);
    if (!call->handles.created || vb_call_persists(function))
        vb_comparison_hold(operation->comparison, false);
}

static void add_given(struct vb_checked_call *call, int at, MPI_Request handle)
{
    struct vb_checked_operation *operation = vb_map_get(&by_request, vb_key((uintptr_t)handle));
    call->given[at] = operation && operation->call_number < call->number ? operation : NULL;
    if (call->given[at])
        operation->references++;
}

static bool needs_all(int function)
{
    return function == VB_MPI_Wait || function == VB_MPI_Waitall;
}

static bool tells_of_completion(int function)
{
    return function == VB_MPI_Request_get_status || function == VB_MPI_Request_get_status_all ||
           function == VB_MPI_Request_get_status_any || function == VB_MPI_Request_get_status_some;
}

// A program may call MPI_Waitany or a test as often as it has requests. So of many, only the
// handles are kept, and those that have ended are looked up afterwards.
static void find_given(struct vb_checked_call *call)
{
    const struct vb_handles *handles = &call->handles;
    int function = call->facts.function, count = handles->request ? 1 : handles->request_count;
    if (count > call->given_room) {
        call->given_room = count;
        call->given = vb_realloc(call->given, (size_t)count, sizeof(void *));
    }
    if (count > MOST_LOOKED_UP && !needs_all(function) && function != VB_MPI_Startall &&
        !tells_of_completion(function)) {
        memcpy((void *)call->given, handles->requests, (size_t)count * sizeof(void *));
        return;
    }
    for (call->given_count = 0; call->given_count < count; call->given_count++)
        add_given(call, call->given_count,
                  handles->request ?: handles->requests[call->given_count]);
}

static void find_ended(struct vb_checked_call *call)
{
    for (; call->given_count < call->handles.request_count; call->given_count++) {
        int at = call->given_count;
        MPI_Request was = (MPI_Request)call->given[at];
        call->given[at] = NULL;
        if (was != call->handles.requests[at] ||
            (has_persistent && was != MPI_REQUEST_NULL &&
             ((struct vb_request *)was)->state == VB_REQUEST_INACTIVE))
            add_given(call, at, was);
    }
}

static bool starts(const struct vb_checked_call *call)
{
    return call->facts.function == VB_MPI_Start || call->facts.function == VB_MPI_Startall;
}

// One that is active already makes the call fail.
static void begin_given(struct vb_checked_call *call)
{
    for (int at = 0; at < call->given_count; at++) {
        struct vb_checked_operation *operation = call->given[at];
        if (operation && !operation->is_active) {
            begin(operation, call);
        } else {
            release(operation);
            call->given[at] = NULL;
        }
    }
}

// Between the notes and the library's own work, no other thread must get in. Progress first takes
// in a ready send that came too early.
static void begin_messages(struct vb_checked_call *call)
{
    bool has_own = call->own && call->own->is_active;
    if (starts(call) || (has_own && call->own->messages[VB_INCOMING].comm))
        vb_progress_everywhere();
    vb_findings_await();
    if (has_own)
        vb_messages_begin(call->own);
    for (int at = 0; starts(call) && at < call->given_count; at++)
        if (call->given[at])
            vb_messages_begin(call->given[at]);
}

void vb_requests_enter(struct vb_checked_call *call)
{
    find_given(call);
    if (call->handles.created || call->details.buffers[0].name ||
        vb_call_is_collective(call->facts.function))
        make_operation(call);
    if (starts(call))
        begin_given(call);
    begin_messages(call);
}

static void end(struct vb_checked_operation *operation, const struct vb_site *completion)
{
    free_buffers(operation, completion);
    vb_messages_withdraw(operation);
    operation->is_active = false;
}

static void leave_own(struct vb_checked_call *call, struct vb_checked_operation *operation)
{
    if (vb_call_begins_split(call->facts.function) && !call->error) {
        operation->references++;
        vb_map_put(&split_accesses, vb_key((uintptr_t)call->facts.owner), operation);
        return guard(operation);
    }
    if (!call->handles.created || call->error)
        return end(operation, NULL);
    has_persistent |= vb_call_persists(call->facts.function);
    operation->request = vb_distinct_request(call->handles.created);
    operation->references++;
    vb_map_put(&by_request, vb_key((uintptr_t)operation->request), operation);
    if (operation->is_active)
        guard(operation);
    if (is_partitioned(operation))
        vb_partitions_compare(call);
}

// True if the call has completed it.
static bool leave_given(struct vb_checked_call *call, int at)
{
    struct vb_checked_operation *operation = call->given[at];
    int function = call->facts.function;
    bool is_gone = !call->handles.request && call->handles.requests[at] == MPI_REQUEST_NULL;
    bool has_ended = operation->is_active && (is_gone || !operation->request ||
                                              operation->request->state == VB_REQUEST_INACTIVE);
    bool is_completed = has_ended && function != VB_MPI_Request_free && !starts(call);
    if (has_ended && function == VB_MPI_Request_free)
        vb_messages_abandon(operation);
    if (has_ended) {
        end(operation, is_completed ? call->site : NULL);
    } else if (starts(call)) {
        guard(operation);
    } else if (function == VB_MPI_Cancel) {
        operation->is_cancelled = true;
        vb_messages_withdraw(operation);
    } else if (tells_of_completion(function) && vb_request_is_done(operation->request)) {
        operation->is_known_complete = true;
        free_buffers(operation, call->site);
    } else if (function == VB_MPIX_Request_stage || function == VB_MPIX_Request_set_layout) {
        vb_buffer_uses_free(operation->uses); // What a binding gave was not the program's buffer.
        operation->uses = NULL;
    } else if (!call->error) {
        vb_partitions_guard(call, operation);
    }
    if (is_gone)
        forget_request(operation);
    return is_completed;
}

static void end_split_access(const struct vb_checked_call *call)
{
    struct vb_checked_operation *operation =
        vb_map_remove(&split_accesses, vb_key((uintptr_t)call->facts.owner));
    if (operation)
        end(operation, call->error ? NULL : call->site);
    release(operation);
}

// Those that the call has not completed are dropped from it here.
void vb_requests_leave(struct vb_checked_call *call)
{
    if (call->own)
        leave_own(call, call->own);
    if (split_accesses.count &&
        (vb_call_ends_split(call->facts.function) || call->facts.function == VB_MPI_File_close))
        end_split_access(call);
    find_ended(call);
    for (int at = 0; at < call->given_count; at++)
        if (call->given[at] && !leave_given(call, at)) {
            release(call->given[at]);
            call->given[at] = NULL;
        }
}

// A call that needs only one of its requests might have been ended by another.
static bool has_needed_all(const struct vb_checked_call *call)
{
    for (int at = 0; call->facts.function == VB_MPI_Waitany && at < call->given_count; at++)
        if (call->handles.requests[at] != MPI_REQUEST_NULL &&
            ((struct vb_request *)call->handles.requests[at])->state != VB_REQUEST_INACTIVE)
            return false;
    return needs_all(call->facts.function) || call->facts.function == VB_MPI_Waitany;
}

void vb_requests_hold_and_release(struct vb_checked_call *call)
{
    bool holds = !call->error && has_needed_all(call);
    if (call->own && !call->handles.created && !call->error)
        vb_messages_hold(call->own);
    if (call->own && !call->handles.created && call->error)
        vb_comparison_hold(call->own->comparison, true);
    release(call->own);
    call->own = NULL;
    for (int at = 0; at < call->given_count; at++) {
        struct vb_checked_operation *operation = call->given[at];
        if (operation && holds && !operation->is_cancelled && !operation->is_known_complete) {
            vb_messages_hold(operation);
            if (!vb_call_persists(operation->site->function))
                vb_comparison_hold(operation->comparison, false);
        }
        call->given[at] = NULL;
        release(operation);
    }
}

void vb_requests_report_left(void)
{
    size_t position = 0;
    for (struct vb_checked_operation *operation;
         (operation = vb_map_next(&by_request, &position));) {
        bool is_pending = operation->is_active && !operation->is_known_complete;
        if (!vb_job_has_failure())
            vb_found(
                is_pending ? VB_FOUND_UNCOMPLETED : VB_FOUND_LEAK,
                .parties = {vb_party(
                    vb_boot.rank, operation->site,
                    is_pending ? "makes a request that is still active as MPI ends"
                               : "makes a request that no MPI_Request_free or MPI_Wait frees")});
        end(operation, NULL);
        operation->request = NULL;
        release(operation);
    }
    vb_map_clear(&by_request);
}
