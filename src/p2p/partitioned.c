// The two ends find each other by one message, a plan, sent when the sender is made. Each of the
// sender's partitions then travels as an ordinary message in a context of its own, tagged with its
// number. The receiver may divide its buffer differently.
//
// So that threads mark and test partitions in parallel, runs of them take different endpoints,
// whose locks cover them. The request and the plan are on the main endpoint, and what concerns all
// partitions needs all locks.
#include "p2p/partitioned.h"
#include "core/call.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/unexpected.h"
#include "util/memory.h"
#include <inttypes.h>

struct partition_plan {
    uint64_t context;
    int64_t parts, part_bytes;
    int32_t endpoints,
        endpoint_count;     // How many runs there are; and the sender's vb_endpoint_count.
    int64_t first_endpoint; // That of a single run.
};

// One of the sender's partitions, at either end.
struct part {
    struct partitioned *whole;
    struct vb_request *message; // While it is under way.
    _Atomic bool is_over; // In this round: marked ready by the sender, or arrived at the receiver.
};

struct partitioned {
    struct vb_request request;
    struct vb_peer *peer; // NULL for MPI_PROC_NULL.
    bool is_send, is_freed;
    _Atomic bool is_planned;
    bool is_started; // There has been a round, which has not been cancelled before its plan.
    struct vb_exclusive_call next_step;
    struct vb_request *planning; // The plan's message, kept for its outcome.
    struct partition_plan plan;
    struct part *parts;
    struct vb_endpoint_count *parts_left; // By run.
    _Atomic int runs_left;
    int64_t retractions; // Of offers, that a cancel waits for. One that is taken stays counted.
    struct vb_list link; // Among the senders.

    char *buffer;
    int partitions, rank, tag;
    int64_t count; // In each partition.
    struct vb_type *type;
    struct vb_type *layout; // Or NULL. It replaces all the copies of `type`.
    char *staging; // Of a receiver whose data is not contiguous, or a sender with a layout.
};

static struct vb_comm *comm_of(const struct partitioned *whole)
{
    return (struct vb_comm *)whole->request.owner;
}

static struct vb_list senders = VB_LIST_INIT(senders);

static int run_of(const struct partitioned *whole, int64_t part)
{
    return whole->plan.endpoints == 1 ? 0 : (int)(part * whole->plan.endpoints / whole->plan.parts);
}

static int endpoint_of(const struct partitioned *whole, int64_t part)
{
    return whole->plan.endpoints == 1
               ? whole->plan.first_endpoint
               : vb_nth_endpoint(run_of(whole, part), whole->plan.endpoint_count);
}

static struct vb_cursor cursor_of(const struct partitioned *whole)
{
    struct vb_cursor cursor;
    if (whole->layout)
        vb_cursor_init(&cursor, whole->buffer, 1, whole->layout);
    else
        vb_cursor_init(&cursor, whole->buffer, whole->partitions * whole->count, whole->type);
    return cursor;
}

static struct vb_request *move_part(const struct partitioned *whole, int64_t part, void *data,
                                    int64_t count, struct vb_type *type)
{
    struct vb_comm *comm = comm_of(whole)->siblings[endpoint_of(whole, part)];
    struct vb_envelope envelope = {whole->plan.context, 0, (int32_t)part};
    if (comm->revoked)
        return vb_transfer_failed(comm, vb_revoked_error(comm));
    if (!whole->peer)
        return &vb_request_finished;
    struct vb_peer *peer = vb_comm_peer(comm, whole->rank);
    if (whole->is_send)
        return vb_send_to_peer(comm, peer, envelope, data, count, type, false);
    struct vb_transfer *receive = vb_receive_new(comm, peer, envelope, data, count, type);
    vb_receive_post(receive);
    return &receive->request;
}

static void dismantle(struct vb_exclusive_call *call)
{
    struct partitioned *whole = VB_CONTAINER(call, struct partitioned, next_step);
    struct vb_comm *comm = comm_of(whole);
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
    free(whole->parts_left);
    free(whole->staging);
    vb_pool_put(&vb_main_endpoint.pools.partitioned, whole);
    vb_comm_release(comm);
}

// Whichever comes last, the plan or the user's free, ends it: the plan must keep its place in the
// order of matching.
static void destroy(struct vb_request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    whole->is_freed = true;
    if (whole->is_planned)
        vb_run_exclusively(&whole->next_step, dismantle);
}

static void end_run(struct partitioned *whole)
{
    if (--whole->runs_left > 0)
        return;
    vb_lock_process();
    vb_request_complete(&whole->request);
}

static void end_part(struct partitioned *whole, struct part *part)
{
    part->message = NULL;
    atomic_store_explicit(&part->is_over, true, memory_order_release);
    if (--whole->parts_left[run_of(whole, part - whole->parts)].value == 0)
        end_run(whole);
}

static void part_moved(struct vb_request *message, void *context)
{
    struct part *part = context;
    struct partitioned *whole = part->whole;
    if (whole->staging && !whole->is_send) {
        struct vb_cursor cursor = cursor_of(whole);
        vb_cursor_seek(&cursor, (part - whole->parts) * whole->plan.part_bytes);
        int64_t bytes = vb_status_bytes(&message->status);
        if (bytes > 0)
            vb_cursor_unpack(&cursor, whole->staging + cursor.position, bytes);
    }
    if (vb_unlikely(message->status.MPI_ERROR))
        vb_lock_process();
    vb_request_absorb(&whole->request, message);
    end_part(whole, part);
}

static void follow(struct part *part, struct vb_request *message)
{
    part->message = message;
    vb_request_then(message, part_moved, part);
}

// Ends a sender's round without the partitions that are not ready yet.
static void skip_unready(struct partitioned *whole)
{
    whole->runs_left++;
    for (struct part *part = whole->parts; part < whole->parts + whole->plan.parts; part++)
        if (!part->is_over)
            end_part(whole, part);
    end_run(whole);
}

static int lasting_error(const struct partitioned *whole)
{
    if (comm_of(whole)->revoked)
        return vb_revoked_error(comm_of(whole));
    return whole->peer && whole->peer->is_closed ? vb_peer_error(whole->peer) : MPI_SUCCESS;
}

static void fail_if_impossible(struct partitioned *whole)
{
    int error = whole->request.state == VB_REQUEST_ACTIVE ? lasting_error(whole) : MPI_SUCCESS;
    if (error) {
        vb_request_set_error(&whole->request, error);
        skip_unready(whole);
    }
}

void vb_partitioned_fail_senders(void)
{
    VB_LIST_EACH (link, &senders)
        fail_if_impossible(VB_CONTAINER(link, struct partitioned, link));
}

// The round is held open by one more than its runs, until end_run().
static void open_round(struct partitioned *whole)
{
    if (!whole->parts) {
        whole->parts = vb_alloc_zeroed(whole->plan.parts, sizeof *whole->parts);
        whole->parts_left = vb_alloc_apart(whole->plan.endpoints * sizeof *whole->parts_left);
        for (int64_t index = 0; index < whole->plan.parts; index++)
            vb_comm_on(comm_of(whole), endpoint_of(whole, index));
    }
    for (int64_t index = 0; index < whole->plan.parts; index++) {
        whole->parts[index] = (struct part){.whole = whole};
        whole->parts_left[run_of(whole, index)].value++;
    }
    whole->runs_left = (whole->plan.parts ? whole->plan.endpoints : 0) + 1;
    whole->retractions = 0;
}

static void on_failure(VB_UNUSED struct vb_peer *peer)
{
    vb_partitioned_fail_senders();
}

static void post_receives(struct partitioned *whole)
{
    int error = vb_request_outcome(whole->planning);
    if (error)
        vb_request_set_error(&whole->request, error);
    open_round(whole);
    struct vb_cursor cursor = cursor_of(whole);
    if (!vb_cursor_is_dense(&cursor) && !whole->staging)
        whole->staging = vb_alloc(cursor.size);
    char *bytes = whole->staging ? whole->staging : cursor.base;
    int64_t part_bytes = whole->plan.part_bytes;
    vb_status_describe(&whole->request.status, whole->rank, whole->peer ? whole->tag : MPI_ANY_TAG,
                       vb_min(cursor.size, whole->plan.parts * part_bytes));
    for (int64_t index = 0; index < whole->plan.parts; index++) {
        int64_t offset = vb_min(index * part_bytes, cursor.size);
        follow(&whole->parts[index],
               move_part(whole, index, vb_displace(bytes, offset),
                         vb_min(part_bytes, cursor.size - offset), vb_type_byte));
    }
    end_run(whole);
}

static int start(struct vb_request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    whole->is_started = true;
    if (whole->is_send) {
        open_round(whole);
        fail_if_impossible(whole);
        end_run(whole);
    } else if (whole->is_planned) {
        post_receives(whole);
    }
    return MPI_SUCCESS;
}

static bool has_begun(const struct partitioned *whole)
{
    for (int64_t index = 0; whole->parts && index < whole->plan.parts; index++) {
        const struct part *part = &whole->parts[index];
        if (part->is_over ||
            (!whole->is_send && ((struct vb_transfer *)part->message)->stage != VB_STAGE_POSTED))
            return true;
    }
    return false;
}

static int cancel(struct vb_request *request);

static void offer_retracted(struct vb_transfer *receive)
{
    struct partitioned *whole = ((struct part *)receive->request.then_context)->whole;
    if (--whole->retractions == 0)
        cancel(&whole->request);
}

// True if there were any. The cancel is then tried again, once their sender has given all up.
static bool retract_offers(struct partitioned *whole)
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
    struct partitioned *whole = (struct partitioned *)request;
    if (request->state != VB_REQUEST_ACTIVE || has_begun(whole) || whole->retractions ||
        (whole->is_planned && comm_of(whole)->revoked) || retract_offers(whole))
        return MPI_SUCCESS;
    request->status = (MPI_Status)VB_STATUS_EMPTY;
    vb_status_set_cancelled(&request->status, true);
    if (whole->is_send)
        skip_unready(whole);
    else if (!(whole->is_started = whole->is_planned))
        vb_request_complete(request);
    else
        for (int64_t index = 0; index < whole->plan.parts; index++)
            vb_transfer_withdraw((struct vb_transfer *)whole->parts[index].message, MPI_SUCCESS);
    return MPI_SUCCESS;
}

static const struct vb_request_kind kind = {
    .destroy = destroy, .start = start, .cancel = cancel, .spans_endpoints = true};

static bool is_possible(const struct partition_plan *plan)
{
    return plan->parts >= 0 && plan->parts <= INT32_MAX &&
           (unsigned)plan->first_endpoint < VB_ENDPOINTS && plan->endpoints >= 1 &&
           plan->endpoints <= vb_max(plan->parts, 1) && plan->endpoints <= plan->endpoint_count &&
           plan->endpoint_count <= VB_ENDPOINTS;
}

static void follow_plan(struct vb_exclusive_call *call)
{
    struct partitioned *whole = VB_CONTAINER(call, struct partitioned, next_step);
    if (!is_possible(&whole->plan)) {
        whole->plan = (struct partition_plan){.endpoints = 1, .endpoint_count = 1};
        vb_peer_reject(whole->peer, "an impossible plan of partitions");
        vb_request_set_error(whole->planning, vb_peer_error(whole->peer));
    }
    whole->is_planned = true;
    if (whole->is_freed)
        dismantle(call);
    else if (!whole->is_send && whole->request.state == VB_REQUEST_ACTIVE)
        post_receives(whole);
}

static void plan_moved(VB_UNUSED struct vb_request *message, void *whole)
{
    vb_run_exclusively(&((struct partitioned *)whole)->next_step, follow_plan);
}

// Plans share a channel with the making of communicators, whose sources are never negative.
static struct vb_request *move_plan(struct partitioned *whole)
{
    struct vb_comm *comm = comm_of(whole);
    if (comm->revoked)
        return vb_transfer_failed(comm, vb_revoked_error(comm));
    int source = INT32_MIN + (whole->is_send ? comm->rank : whole->rank);
    struct vb_envelope envelope = vb_envelope_from(comm, VB_CHANNEL_CREATION, source, whole->tag);
    return whole->is_send
               ? vb_isend_to(whole->peer, envelope, &whole->plan, sizeof whole->plan, vb_type_byte)
               : vb_irecv_from(whole->peer, envelope, &whole->plan, sizeof whole->plan,
                               vb_type_byte);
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
    struct partitioned *whole =
        vb_pool_get(&vb_main_endpoint.pools.partitioned, sizeof(struct partitioned));
    *whole = (struct partitioned){.is_send = is_send,
                                  .plan = {.endpoints = 1, .endpoint_count = 1},
                                  .buffer = (char *)buffer,
                                  .partitions = partitions,
                                  .rank = rank,
                                  .tag = tag,
                                  .count = count,
                                  .type = type};
    vb_type_retain(type);
    vb_request_init(&whole->request, &kind, &vb_main_endpoint, &vb_comm_retain(comm)->object);
    if (is_send) {
        whole->plan =
            (struct partition_plan){vb_context_new_on(0) + VB_CHANNEL_COLLECTIVE,
                                    partitions,
                                    count * type->size,
                                    (int32_t)vb_max(vb_min(vb_endpoint_count, partitions), 1),
                                    vb_endpoint_count,
                                    comm->endpoint->index};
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

int vb_partitioned_set_layout(struct vb_request *request, struct vb_type *layout)
{
    struct partitioned *whole = (struct partitioned *)request;
    if (request->kind != &kind || whole->layout || whole->parts ||
        layout->size != whole->partitions * whole->count * whole->type->size)
        return vb_fail(MPI_ERR_REQUEST, "the request is no new partitioned one of that size.");
    vb_type_retain(whole->layout = layout);
    if (whole->is_send)
        whole->staging = vb_alloc(layout->size);
    return MPI_SUCCESS;
}

static struct vb_request *send_part(struct partitioned *whole, int partition)
{
    if (!whole->layout) {
        char *data = vb_displace(whole->buffer, partition * whole->count * whole->type->extent);
        return move_part(whole, partition, data, whole->count, whole->type);
    }
    struct vb_cursor cursor = cursor_of(whole);
    vb_cursor_seek(&cursor, partition * whole->plan.part_bytes);
    char *packed = whole->staging + cursor.position;
    vb_cursor_pack(&cursor, packed, whole->plan.part_bytes);
    return move_part(whole, partition, packed, whole->plan.part_bytes, vb_type_byte);
}

static int check_partition(struct vb_request *request, bool is_send, int partition)
{
    struct partitioned *whole = (struct partitioned *)request;
    if (request->kind != &kind || whole->is_send != is_send)
        return vb_fail(MPI_ERR_REQUEST, "the request is not from %s.",
                       is_send ? "MPI_Psend_init" : "MPI_Precv_init");
    if (partition >= 0 && partition < whole->partitions)
        return MPI_SUCCESS;
    vb_blame(request->owner);
    return vb_fail(MPI_ERR_ARG, "partition is %d, but the request has %d.", partition,
                   whole->partitions);
}

static int mark_ready(struct vb_request *request, int partition)
{
    int error = check_partition(request, true, partition);
    if (error)
        return error;
    struct partitioned *whole = (struct partitioned *)request;
    if (vb_unlikely(!whole->is_started || whole->parts[partition].is_over)) {
        vb_lock_process();
        if (request->status.MPI_ERROR && lasting_error(whole))
            return MPI_SUCCESS; // The round has failed, and its completion says so.
        vb_blame(request->owner);
        return vb_fail(MPI_ERR_REQUEST, "partition %d is ready already, or MPI_Start is missing.",
                       partition);
    }
    atomic_store_explicit(&whole->parts[partition].is_over, true, memory_order_relaxed);
    follow(&whole->parts[partition], send_part(whole, partition));
    return MPI_SUCCESS;
}

int vb_partitions_ready(int first, int last, struct vb_request *request)
{
    int error = check_partition(request, true, last);
    for (int partition = first; !error && partition <= last; partition++)
        error = mark_ready(request, partition);
    return error;
}

int vb_partition_list_ready(int length, const int *partitions, struct vb_request *request)
{
    int error = MPI_SUCCESS;
    for (int index = 0; !error && index < length; index++)
        error = mark_ready(request, partitions[index]);
    return error;
}

// The sender's partitions that hold some of one of the receiver's: from `first` to before `end`.
struct part_range {
    int64_t first, end;
};

static struct part_range parts_of(const struct partitioned *whole, int partition)
{
    int64_t bytes = whole->count * whole->type->size, part_bytes = whole->plan.part_bytes;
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
static struct vb_endpoint *missing_on(const struct partitioned *whole, int partition)
{
    if (!whole->is_started)
        return NULL;
    if (!whole->is_planned)
        return &vb_main_endpoint;
    struct part_range range = parts_of(whole, partition);
    for (int64_t index = range.first; index < range.end; index++)
        if (!whole->parts[index].is_over)
            return &vb_endpoints[endpoint_of(whole, index)];
    return NULL;
}

int vb_partition_arrived(struct vb_request *request, int partition, int *flag)
{
    int error = request ? check_partition(request, false, partition) : MPI_SUCCESS;
    if (error)
        return error;
    const struct partitioned *whole = (const struct partitioned *)request;
    struct vb_endpoint *endpoint = whole ? missing_on(whole, partition) : NULL;
    if (endpoint)
        vb_progress_or_yield(endpoint, NULL);
    *flag = !endpoint || !missing_on(whole, partition);
    return MPI_SUCCESS;
}

// NULL unless the call is good so far.
static const struct partitioned *if_planned(MPI_Request handle, bool is_send, int partition)
{
    const struct partitioned *whole = (const struct partitioned *)vb_request_of(handle);
    return whole && whole->request.kind == &kind && whole->is_send == is_send &&
                   (is_send || whole->is_planned) && partition >= 0 && partition < whole->partitions
               ? whole
               : NULL;
}

static vb_endpoint_set locks_of(const struct partitioned *whole, struct part_range range)
{
    vb_endpoint_set locks = 0;
    for (int64_t index = range.first; index < range.end; index++)
        locks |= vb_endpoint_bit(endpoint_of(whole, index));
    return locks;
}

vb_endpoint_set vb_locks_to_mark_range(int first, int last, MPI_Request handle)
{
    const struct partitioned *whole = first < 0 ? NULL : if_planned(handle, true, last);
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
    const struct partitioned *whole = if_planned(handle, false, partition);
    return whole ? locks_of(whole, parts_of(whole, partition)) : VB_ALL_ENDPOINTS;
}
