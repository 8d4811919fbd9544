#include "p2p/partitions.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "util/memory.h"

static struct vb_cursor cursor_of(const struct vb_partitioned *whole)
{
    struct vb_cursor cursor;
    if (whole->layout)
        vb_cursor_init(&cursor, whole->buffer, 1, whole->layout);
    else
        vb_cursor_init(&cursor, whole->buffer, whole->partitions * whole->count, whole->type);
    return cursor;
}

void vb_partitions_divide(struct vb_partitioned *whole)
{
    const struct vb_partition_plan *plan = &whole->plan;
    whole->parts = vb_alloc_zeroed(plan->parts, sizeof *whole->parts);
    whole->runs = vb_alloc_apart(plan->runs * sizeof *whole->runs);
    for (int at = 0; at < plan->runs; at++) {
        int index =
            plan->runs == 1 ? (int)plan->lone_endpoint : vb_nth_endpoint(at, plan->endpoint_count);
        whole->runs[at] =
            (struct vb_part_run){.whole = whole,
                                 .comm = vb_comm_on(whole->comm, index),
                                 .lock = vb_endpoint_bit(index),
                                 .first = (at * plan->parts + plan->runs - 1) / plan->runs,
                                 .end = ((at + 1) * plan->parts + plan->runs - 1) / plan->runs};
        for (int64_t part = whole->runs[at].first; part < whole->runs[at].end; part++)
            whole->parts[part].run = &whole->runs[at];
    }
}

static inline void set_over(struct vb_part *part, bool is_over)
{
    atomic_store_explicit(&part->is_over, is_over, memory_order_release);
}

static void stop_opening(struct vb_partitioned *whole)
{
    if (whole->is_opening)
        vb_task_remove(&vb_main_endpoint, &whole->opening);
    whole->is_opening = false;
}

// The request may be gone afterwards.
static void release_round(struct vb_partitioned *whole)
{
    if (--whole->holds > 0)
        return;
    vb_lock_process();
    stop_opening(whole);
    vb_request_complete(&whole->request);
}

// Runs report up a binary tree, so that a thread with a block of them writes few shared lines.
static void end_run(struct vb_part_run *run)
{
    struct vb_partitioned *whole = run->whole;
    int at = (int)(run - whole->runs), runs = whole->plan.runs;
    for (int half = 1; half < runs; half *= 2) {
        int middle = (at & -2 * half) + half;
        if (middle < runs && whole->runs[middle].halves_ended++ % 2 == 0)
            return;
    }
    release_round(whole);
}

static inline void count_down(struct vb_part_run *run)
{
    if (--run->parts_left == 0)
        end_run(run);
}

static void part_moved(struct vb_request *message, void *context)
{
    struct vb_part *part = context;
    struct vb_partitioned *whole = part->run->whole;
    if (whole->staging && !whole->is_send) {
        struct vb_cursor cursor = cursor_of(whole);
        vb_cursor_seek(&cursor, (part - whole->parts) * whole->plan.part_bytes);
        int64_t bytes = vb_status_bytes(&message->status);
        if (bytes > 0)
            vb_cursor_unpack(&cursor, whole->staging + cursor.position, bytes);
    }
    part->message = NULL;
    set_over(part, true);
    if (vb_likely(message->kind == &vb_transfer_kind && !message->failure)) {
        vb_transfer_free((struct vb_transfer *)message);
    } else {
        if (message->failure)
            vb_lock_process();
        vb_request_absorb(&whole->request, message);
    }
    count_down(part->run);
}

static VB_ALWAYS_INLINE struct vb_request *start_message(const struct vb_part_run *run,
                                                         int64_t part, void *data, int64_t count,
                                                         struct vb_type *type)
{
    const struct vb_partitioned *whole = run->whole;
    struct vb_comm *comm = run->comm;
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

static VB_ALWAYS_INLINE void move_part(struct vb_part_run *run, int64_t index, void *data,
                                       int64_t count, struct vb_type *type)
{
    struct vb_part *part = &run->whole->parts[index];
    struct vb_request *message = start_message(run, index, data, count, type);
    if (message == &vb_request_finished && run->whole->is_send)
        count_down(run);
    else
        vb_request_then(part->message = message, part_moved, part);
}

static void post_receives(struct vb_part_run *run)
{
    const struct vb_partitioned *whole = run->whole;
    struct vb_cursor cursor = cursor_of(whole);
    char *bytes = whole->staging ? whole->staging : cursor.base;
    int64_t part_bytes = whole->plan.part_bytes;
    for (int64_t index = run->first; index < run->end; index++) {
        int64_t offset = vb_min(index * part_bytes, cursor.size);
        move_part(run, index, vb_displace(bytes, offset), vb_min(part_bytes, cursor.size - offset),
                  vb_type_byte);
    }
}

void vb_run_open_slowly(struct vb_part_run *run)
{
    struct vb_partitioned *whole = run->whole;
    for (int64_t index = run->first; index < run->end; index++)
        set_over(&whole->parts[index], false);
    atomic_store_explicit(&run->round, whole->round, memory_order_release);
    run->parts_left = run->end - run->first + 1;
    if (!whole->is_send)
        post_receives(run);
    count_down(run);
}

// Opens those whose locks it can get. True if that leaves none.
static bool try_to_open_runs(struct vb_partitioned *whole)
{
    bool are_open = true;
    for (struct vb_part_run *run = whole->runs; run < whole->runs + whole->plan.runs; run++) {
        if (vb_run_is_open(run))
            continue;
        if (vb_holds(run->lock)) {
            vb_run_open(run);
        } else if (vb_lock_try(run->comm->endpoint->index)) {
            vb_run_open(run);
            vb_unlock_but(~run->lock);
        } else {
            are_open = false;
        }
    }
    return are_open;
}

// A freed request ends with its round, so that is held open meanwhile.
static bool open_in_background(struct vb_task *task)
{
    struct vb_partitioned *whole = VB_CONTAINER(task, struct vb_partitioned, opening);
    // With none left, another thread is waiting for our lock to end the round.
    int left = whole->holds;
    while (left && !atomic_compare_exchange_weak(&whole->holds, &left, left + 1))
        continue;
    if (!left)
        return false;
    bool are_open = try_to_open_runs(whole);
    if (are_open)
        stop_opening(whole);
    release_round(whole);
    return are_open;
}

void vb_runs_open_all(struct vb_partitioned *whole)
{
    try_to_open_runs(whole);
}

// Small partitions can wait in a ring, and whatever cannot wait wakes the progress thread.
static void begin_receiving(struct vb_partitioned *whole)
{
    struct vb_cursor cursor = cursor_of(whole);
    if (!vb_cursor_is_dense(&cursor) && !whole->staging)
        whole->staging = vb_alloc(cursor.size);
    vb_status_describe(&whole->request.status, whole->rank, whole->peer ? whole->tag : MPI_ANY_TAG,
                       vb_min(cursor.size, whole->plan.parts * whole->plan.part_bytes));
    whole->round++;
    bool may_wait = vb_is_threaded() && whole->plan.runs > 1 &&
                    whole->plan.part_bytes <= whole->peer->transport->one_packet_limit;
    if (!may_wait && try_to_open_runs(whole))
        return;
    whole->is_opening = true;
    whole->opening.poll = open_in_background;
    vb_list_append(&vb_main_endpoint.tasks, &whole->opening.link);
}

void vb_partitions_begin_round(struct vb_partitioned *whole)
{
    whole->holds = whole->plan.runs ? 2 : 1;
    whole->retractions = 0;
    if (whole->is_send)
        whole->round++;
    else
        begin_receiving(whole);
    release_round(whole);
}

void vb_part_send(struct vb_part_run *run, int partition)
{
    struct vb_partitioned *whole = run->whole;
    set_over(&whole->parts[partition], true);
    if (!whole->layout) {
        char *data = vb_displace(whole->buffer, partition * whole->count * whole->type->extent);
        move_part(run, partition, data, whole->count, whole->type);
        return;
    }
    struct vb_cursor cursor = cursor_of(whole);
    vb_cursor_seek(&cursor, partition * whole->plan.part_bytes);
    char *packed = whole->staging + cursor.position;
    vb_cursor_pack(&cursor, packed, whole->plan.part_bytes);
    move_part(run, partition, packed, whole->plan.part_bytes, vb_type_byte);
}

void vb_partitions_skip_unready(struct vb_partitioned *whole)
{
    whole->holds++;
    vb_runs_open_all(whole);
    for (struct vb_part *part = whole->parts; part < whole->parts + whole->plan.parts; part++)
        if (!part->is_over) {
            set_over(part, true);
            count_down(part->run);
        }
    release_round(whole);
}
