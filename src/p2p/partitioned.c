// Partitioned requests. The two ends find each other by one message, a plan, sent when the sender
// is made. p2p/partitions.h moves the data.
#include "p2p/partitioned.h"
#include "core/call.h"
#include "p2p/explain.h"
#include "p2p/partitions.h"
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include <inttypes.h>

static struct vb_list senders = VB_LIST_INIT(senders);

static void dismantle(struct vb_exclusive_call *call)
{
    struct vb_partitioned *whole = VB_CONTAINER(call, struct vb_partitioned, next_step);
    struct vb_comm *comm = whole->comm;
    if (whole->is_send) {
        vb_list_remove(&whole->link);
    } else if (whole->plan.parts && (comm->revoked || whole->peer->failure)) {
        // Partitions may have come for no round, or come yet.
        vb_context_retire(whole->plan.context);
        VB_EACH_ENDPOINT (endpoint)
            vb_unexpected_drop(endpoint, whole->plan.context);
    }
    vb_request_free(whole->planning);
    vb_type_release(whole->type);
    if (whole->layout)
        vb_type_release(whole->layout);
    free(whole->parts);
    free(whole->runs);
    free(whole->staging);
    vb_pool_put(&vb_main_endpoint.pools.partitioned, whole);
    vb_comm_release(comm);
}

// Whichever comes last, the plan or the user's free, ends it: the plan must keep its place in the
// order of matching.
static void destroy(struct vb_request *request)
{
    struct vb_partitioned *whole = (struct vb_partitioned *)request;
    whole->is_freed = true;
    if (whole->is_planned)
        vb_run_exclusively(&whole->next_step, dismantle);
}

static int lasting_error(const struct vb_partitioned *whole)
{
    if (whole->comm->revoked)
        return vb_revoked_error(whole->comm);
    return whole->peer && whole->peer->is_closed ? vb_peer_error(whole->peer) : MPI_SUCCESS;
}

static void fail_if_impossible(struct vb_partitioned *whole)
{
    if (!lasting_error(whole))
        return;
    vb_lock_all();
    if (whole->request.state == VB_REQUEST_ACTIVE) {
        vb_request_set_error(&whole->request, lasting_error(whole));
        vb_partitions_skip_unready(whole);
    }
}

void vb_partitioned_fail_senders(void)
{
    VB_LIST_EACH (link, &senders)
        fail_if_impossible(VB_CONTAINER(link, struct vb_partitioned, link));
}

static void on_failure(VB_UNUSED struct vb_peer *peer)
{
    vb_partitioned_fail_senders();
}

static void begin_receiving(struct vb_partitioned *whole)
{
    int error = vb_request_outcome(whole->planning);
    if (error)
        vb_request_set_error(&whole->request, error);
    vb_partitions_begin_round(whole);
}

static int start(struct vb_request *request)
{
    struct vb_partitioned *whole = (struct vb_partitioned *)request;
    if (whole->is_send) {
        vb_partitions_begin_round(whole);
        fail_if_impossible(whole);
    } else if (whole->is_planned) {
        begin_receiving(whole);
    }
    return MPI_SUCCESS;
}

static bool has_begun(struct vb_partitioned *whole)
{
    if (!whole->parts)
        return false;
    vb_runs_open_all(whole);
    for (int64_t index = 0; index < whole->plan.parts; index++) {
        const struct vb_part *part = &whole->parts[index];
        if (part->is_over ||
            (!whole->is_send && ((struct vb_transfer *)part->message)->stage != VB_STAGE_POSTED))
            return true;
    }
    return false;
}

static int cancel(struct vb_request *request);

static void cancel_again(struct vb_exclusive_call *call)
{
    struct vb_partitioned *whole = VB_CONTAINER(call, struct vb_partitioned, cancelling);
    if (whole->round == whole->cancelled_round)
        cancel(&whole->request);
}

static void offer_retracted(struct vb_transfer *receive)
{
    struct vb_partitioned *whole = ((struct vb_part *)receive->request.then_context)->run->whole;
    vb_lock_process();
    whole->cancelled_round = whole->round;
    if (--whole->retractions == 0)
        vb_run_exclusively(&whole->cancelling, cancel_again);
}

// True if there were any. The cancel is then tried again, once their sender has given all up.
static bool retract_offers(struct vb_partitioned *whole)
{
    for (int64_t index = 0; !whole->is_send && whole->parts && index < whole->plan.parts; index++) {
        struct vb_transfer *receive = (struct vb_transfer *)whole->parts[index].message;
        if (receive->is_offered) {
            vb_transfer_retract(receive, offer_retracted);
            whole->retractions++;
        }
    }
    return whole->retractions > 0;
}

// A round is cancelled whole, or not at all.
static int cancel(struct vb_request *request)
{
    struct vb_partitioned *whole = (struct vb_partitioned *)request;
    if (request->state != VB_REQUEST_ACTIVE || has_begun(whole) || whole->retractions ||
        (whole->is_planned && whole->comm->revoked) || retract_offers(whole))
        return MPI_SUCCESS;
    request->status = (MPI_Status)VB_STATUS_EMPTY;
    vb_status_set_cancelled(&request->status, true);
    if (whole->is_send)
        vb_partitions_skip_unready(whole);
    else if (!whole->is_planned)
        vb_request_complete(request);
    else
        for (int64_t index = 0; index < whole->plan.parts; index++)
            vb_transfer_withdraw((struct vb_transfer *)whole->parts[index].message, MPI_SUCCESS);
    return MPI_SUCCESS;
}

static void explain(const struct vb_request *request, struct vb_report *report)
{
    const struct vb_partitioned *whole = (const struct vb_partitioned *)request;
    bool is_ready = true;
    for (int64_t index = 0; whole->is_send && index < whole->plan.parts; index++)
        is_ready &= vb_run_is_open(whole->parts[index].run) && whole->parts[index].is_over;
    vb_explain_kind(report, whole->is_send ? VB_WAITS_TO_SEND : VB_WAITS_TO_RECEIVE, whole->comm);
    if (!is_ready)
        report->awaited = "its own calls of MPI_Pready";
    else if (whole->peer)
        vb_report_peer(report, whole->peer->id);
}

static const struct vb_request_kind kind = {.destroy = destroy,
                                            .start = start,
                                            .cancel = cancel,
                                            .explain = explain,
                                            .spans_endpoints = true};

static bool is_possible(const struct vb_partition_plan *plan)
{
    return (uint64_t)plan->parts <= INT32_MAX && (uint64_t)plan->lone_endpoint < VB_ENDPOINTS &&
           plan->endpoint_count >= 1 && plan->endpoint_count <= VB_ENDPOINTS &&
           plan->runs >= (plan->parts > 0) &&
           plan->runs <= vb_min(plan->endpoint_count, plan->parts);
}

static void follow_plan(struct vb_exclusive_call *call)
{
    struct vb_partitioned *whole = VB_CONTAINER(call, struct vb_partitioned, next_step);
    if (!is_possible(&whole->plan)) {
        whole->plan = (struct vb_partition_plan){.endpoint_count = 1};
        vb_peer_reject(whole->peer, "an impossible plan of partitions");
        vb_request_set_error(whole->planning, vb_peer_error(whole->peer));
    }
    if (!whole->is_send)
        vb_partitions_divide(whole);
    whole->is_planned = true;
    if (whole->is_freed)
        dismantle(call);
    else if (!whole->is_send && whole->request.state == VB_REQUEST_ACTIVE)
        begin_receiving(whole);
}

static void plan_moved(VB_UNUSED struct vb_request *message, void *whole)
{
    vb_run_exclusively(&((struct vb_partitioned *)whole)->next_step, follow_plan);
}

// Plans share a channel with the making of communicators, whose sources are never negative.
static struct vb_request *move_plan(struct vb_partitioned *whole)
{
    struct vb_comm *comm = whole->comm;
    if (comm->revoked)
        return vb_transfer_failed(comm, vb_revoked_error(comm));
    int source = INT32_MIN + (whole->is_send ? comm->rank : whole->rank);
    struct vb_envelope envelope = vb_envelope_from(comm, VB_CHANNEL_CREATION, source, whole->tag);
    return whole->is_send
               ? vb_isend_to(whole->peer, envelope, &whole->plan, sizeof whole->plan, vb_type_byte)
               : vb_irecv_from(whole->peer, envelope, &whole->plan, sizeof whole->plan,
                               vb_type_byte);
}

// A power of two suits most divisions among threads. The main endpoint has enough to do.
static int runs_for(int partitions)
{
    int runs = vb_endpoint_count > 2 ? 1 << (31 - __builtin_clz(vb_endpoint_count - 1))
                                     : vb_endpoint_count;
    return (int)vb_min(runs, partitions);
}

int vb_partitioned_init(bool is_send, const void *buffer, int partitions, int64_t count,
                        struct vb_type *type, int rank, int tag, struct vb_comm *comm,
                        struct vb_request **request)
{
    int64_t total;
    if (partitions < 0 || __builtin_mul_overflow(partitions, count, &total) ||
        vb_type_check_count(type, total))
        return vb_fail(MPI_ERR_COUNT,
                       "%d partitions of %" PRId64 " elements are too few or too many.", partitions,
                       count);
    comm = comm->main;
    struct vb_partitioned *whole =
        vb_pool_get(&vb_main_endpoint.pools.partitioned, sizeof(struct vb_partitioned));
    *whole = (struct vb_partitioned){.is_send = is_send,
                                     .plan.endpoint_count = 1,
                                     .comm = comm,
                                     .buffer = (char *)buffer,
                                     .partitions = partitions,
                                     .rank = rank,
                                     .tag = tag,
                                     .count = count,
                                     .type = type};
    vb_type_retain(type);
    vb_request_init(&whole->request, &kind, &vb_main_endpoint, &vb_comm_retain(comm)->object);
    if (is_send) {
        whole->plan = (struct vb_partition_plan){vb_context_new_on(0) + VB_CHANNEL_COLLECTIVE,
                                                 partitions,
                                                 count * type->size,
                                                 runs_for(partitions),
                                                 vb_endpoint_count,
                                                 comm->endpoint->index};
        vb_partitions_divide(whole);
        static struct vb_failure_listener listener = {.peer_failed = on_failure};
        vb_listen_for_failures(&listener);
        vb_list_append(&senders, &whole->link);
    }
    if (rank != MPI_PROC_NULL)
        whole->peer = vb_peer_get(vb_comm_peer_id(comm, rank));
    whole->planning = whole->peer ? move_plan(whole) : &vb_request_finished;
    vb_request_then(whole->planning, plan_moved, whole);
    *request = &whole->request;
    return MPI_SUCCESS;
}

int64_t vb_partitioned_bytes(const struct vb_request *request)
{
    const struct vb_partitioned *whole = (const struct vb_partitioned *)request;
    return whole->partitions * whole->count * whole->type->size;
}

int vb_partitioned_set_layout(struct vb_request *request, struct vb_type *layout)
{
    struct vb_partitioned *whole = (struct vb_partitioned *)request;
    if (request->kind != &kind || whole->layout || whole->round ||
        layout->size != vb_partitioned_bytes(request))
        return vb_fail(MPI_ERR_REQUEST, "the request is no new partitioned one of that size.");
    vb_type_retain(whole->layout = layout);
    if (whole->is_send)
        whole->staging = vb_alloc(layout->size);
    return MPI_SUCCESS;
}

static inline int check_partition(struct vb_request *request, bool is_send, int partition)
{
    struct vb_partitioned *whole = (struct vb_partitioned *)request;
    if (request->kind != &kind || whole->is_send != is_send)
        return vb_fail(MPI_ERR_REQUEST, "the request is not from %s.",
                       is_send ? "MPI_Psend_init" : "MPI_Precv_init");
    if (partition >= 0 && partition < whole->partitions)
        return MPI_SUCCESS;
    vb_blame(request->owner);
    return vb_fail(MPI_ERR_ARG, "partition is %d, but the request has %d.", partition,
                   whole->partitions);
}

int vb_partition_ready(int partition, struct vb_request *request)
{
    int error = check_partition(request, true, partition);
    if (error)
        return error;
    struct vb_partitioned *whole = (struct vb_partitioned *)request;
    struct vb_part_run *run = whole->parts[partition].run;
    vb_run_open(run);
    if (vb_likely(whole->round && !whole->parts[partition].is_over)) {
        vb_part_send(run, partition);
        return MPI_SUCCESS;
    }
    vb_lock_process();
    if (request->status.MPI_ERROR && lasting_error(whole))
        return MPI_SUCCESS; // The round has failed, and its completion says so.
    vb_blame(request->owner);
    return vb_fail(MPI_ERR_REQUEST, "partition %d is ready already, or MPI_Start is missing.",
                   partition);
}

int vb_partitions_ready(int first, int last, struct vb_request *request)
{
    int error = check_partition(request, true, last);
    for (int partition = first; !error && partition <= last; partition++)
        error = vb_partition_ready(partition, request);
    return error;
}

int vb_partition_list_ready(int length, const int *partitions, struct vb_request *request)
{
    int error = MPI_SUCCESS;
    for (int index = 0; !error && index < length; index++)
        error = vb_partition_ready(partitions[index], request);
    return error;
}

// The sender's partitions that hold some of one of the receiver's: from `first` to before `end`.
struct part_range {
    int64_t first, end;
};

static inline struct part_range parts_of(const struct vb_partitioned *whole, int partition)
{
    int64_t bytes = whole->count * whole->type->size, part_bytes = whole->plan.part_bytes;
    if (vb_likely(bytes == part_bytes && whole->partitions == whole->plan.parts))
        return (struct part_range){partition, partition + 1};
    if (bytes == 0 &&
        part_bytes == 0) { // With no bytes to go by, the two buffers are equally long.
        bytes = whole->plan.parts;
        part_bytes = whole->partitions;
    }
    if (part_bytes == 0)
        return (struct part_range){0, whole->plan.parts};
    int64_t end = ((partition + 1) * bytes + part_bytes - 1) / part_bytes;
    return (struct part_range){partition * bytes / part_bytes, vb_min(end, whole->plan.parts)};
}

// The endpoint on which some of it is missing, or NULL.
static struct vb_endpoint *missing_on(const struct vb_partitioned *whole, int partition)
{
    if (!whole->is_planned)
        return whole->request.state == VB_REQUEST_ACTIVE ? &vb_main_endpoint : NULL;
    struct part_range range = whole->round ? parts_of(whole, partition) : (struct part_range){0};
    for (int64_t index = range.first; index < range.end; index++) {
        struct vb_part_run *run = whole->parts[index].run;
        vb_run_open(run);
        if (!whole->parts[index].is_over)
            return run->comm->endpoint;
    }
    return NULL;
}

int vb_partition_arrived(struct vb_request *request, int partition, int *flag)
{
    int error = request ? check_partition(request, false, partition) : MPI_SUCCESS;
    if (error)
        return error;
    const struct vb_partitioned *whole = (const struct vb_partitioned *)request;
    struct vb_endpoint *endpoint = whole ? missing_on(whole, partition) : NULL;
    if (endpoint)
        vb_progress_or_yield(endpoint, NULL);
    *flag = !endpoint || !missing_on(whole, partition);
    return MPI_SUCCESS;
}

// NULL unless the call is good so far.
static inline const struct vb_partitioned *if_planned(MPI_Request handle, bool is_send,
                                                      int partition)
{
    const struct vb_partitioned *whole = (const struct vb_partitioned *)vb_request_of(handle);
    return whole && whole->request.kind == &kind && whole->is_send == is_send &&
                   (is_send || whole->is_planned) && partition >= 0 && partition < whole->partitions
               ? whole
               : NULL;
}

bool vb_partition_has_arrived(MPI_Request handle, int partition, int *flag)
{
    const struct vb_partitioned *whole = flag ? if_planned(handle, false, partition) : NULL;
    struct part_range range = whole ? parts_of(whole, partition) : (struct part_range){0};
    for (int64_t index = range.first; index < range.end; index++)
        if (!vb_run_is_open(whole->parts[index].run) || !whole->parts[index].is_over)
            return false;
    if (whole)
        *flag = true;
    return whole;
}

static inline vb_endpoint_set locks_of(const struct vb_partitioned *whole, struct part_range range)
{
    vb_endpoint_set locks = 0;
    for (int64_t index = range.first; index < range.end; index++)
        locks |= whole->parts[index].run->lock;
    return locks;
}

vb_endpoint_set vb_locks_to_mark(int partition, MPI_Request handle)
{
    const struct vb_partitioned *whole = if_planned(handle, true, partition);
    return whole ? whole->parts[partition].run->lock : VB_ALL_ENDPOINTS;
}

vb_endpoint_set vb_locks_to_mark_range(int first, int last, MPI_Request handle)
{
    const struct vb_partitioned *whole = first < 0 ? NULL : if_planned(handle, true, last);
    return whole ? locks_of(whole, (struct part_range){first, last + 1}) : VB_ALL_ENDPOINTS;
}

vb_endpoint_set vb_locks_to_mark_list(int length, const int *partitions, MPI_Request handle)
{
    vb_endpoint_set locks = 0;
    for (int index = 0; partitions && index < length; index++)
        locks |= vb_locks_to_mark(partitions[index], handle);
    return locks;
}

vb_endpoint_set vb_locks_to_ask(MPI_Request handle, int partition, VB_UNUSED const int *flag)
{
    const struct vb_partitioned *whole = if_planned(handle, false, partition);
    return whole ? locks_of(whole, parts_of(whole, partition)) : VB_ALL_ENDPOINTS;
}
