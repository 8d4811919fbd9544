// Collectives that go on after their call. One that waits costs progress nothing: the message that
// it needs makes it ready.
#include "coll/aliases.h"
#include "coll/state.h"
#include "core/request.h"
#include "p2p/wait.h"
#include "util/watch.h"
#include <fenv.h>

struct coll_request {
    struct vb_request request;
    struct vb_execution exec;
    uint64_t *uses; // The counter of its algorithm.
    femode_t mode;  // How the thread that started it rounds, if its schedule does.
    bool is_waiting;
    struct vb_list ready_link;
    struct vb_deferred_call deferred;
    vb_coll_continuation *then;
    void *argument;
};

static bool advance_ready(struct vb_task *task);

// The user may free types and operations while a collective still needs them.
static void hold_arguments(struct vb_schedule *schedule)
{
    for (const struct vb_action *step = schedule->steps; step != schedule->steps + schedule->count;
         step++) {
        if (step->from.type && !vb_type_is_element(step->from.type))
            vb_schedule_hold(schedule, step->from.type);
        if (step->to.type && !vb_type_is_element(step->to.type))
            vb_schedule_hold(schedule, step->to.type);
    }
    if (schedule->op)
        vb_op_retain(schedule->op);
}

static void destroy(struct vb_request *request)
{
    struct coll_request *operation = (struct coll_request *)request;
    if (operation->exec.schedule.op)
        vb_op_release(operation->exec.schedule.op);
    vb_schedule_clear(&operation->exec.schedule);
    vb_comm_release(operation->exec.active.comm);
    vb_pool_put(&request->endpoint->pools.collectives, operation);
}

static void make_ready(struct coll_request *operation)
{
    if (operation->is_waiting)
        vb_list_append(&operation->request.endpoint->coll->ready, &operation->ready_link);
    operation->is_waiting = false;
}

static void message_ended(VB_UNUSED struct vb_request *message, void *operation)
{
    make_ready(operation);
}

static void recheck(struct vb_active_coll *active)
{
    make_ready(VB_CONTAINER(active, struct coll_request, exec.active));
}

// The task stays while any operation is waiting or ready, so that every packet wakes the progress
// thread.
static void suspend(struct coll_request *operation)
{
    struct vb_coll_queues *queues = operation->request.endpoint->coll;
    operation->is_waiting = true;
    queues->advancing.poll = advance_ready;
    if (queues->suspended++ == 0)
        vb_task_add(queues->endpoint, &queues->advancing);
    vb_watch_note_work();
}

// While it is neither waiting nor ready, no other thread touches it: a user's operation may run.
static void advance(struct coll_request *operation, bool may_call_user)
{
    enum vb_exec_state state = vb_exec_advance(&operation->exec, may_call_user);
    if (state == VB_EXEC_DONE) {
        int error = vb_exec_outcome(&operation->exec);
        if (error)
            vb_request_set_error(&operation->request, error);
        vb_request_complete(&operation->request);
    } else if (state == VB_EXEC_NEEDS_CALLER) {
        vb_defer(operation->request.endpoint, &operation->deferred);
    } else {
        suspend(operation);
        const struct vb_action *awaited =
            &operation->exec.schedule.steps[operation->exec.completed];
        vb_request_then(awaited->request, message_ended, operation);
    }
}

// Which thread gets to a step is a matter of timing, and each has its own rounding mode.
static void resume(struct coll_request *operation)
{
    femode_t own;
    bool rounds = operation->exec.schedule.rounds;
    if (rounds) {
        fegetmode(&own);
        fesetmode(&operation->mode);
    }
    advance(operation, false);
    if (rounds)
        fesetmode(&own);
}

static bool advance_ready(struct vb_task *task)
{
    struct vb_coll_queues *queues = VB_CONTAINER(task, struct vb_coll_queues, advancing);
    if (vb_list_is_empty(&queues->ready))
        return false;
    struct vb_list batch;
    vb_list_move(&batch, &queues->ready);
    VB_LIST_EACH (link, &batch) {
        resume(VB_CONTAINER(link, struct coll_request, ready_link));
        if (--queues->suspended == 0)
            vb_task_remove(queues->endpoint, task);
    }
    return true;
}

static void advance_as_caller(struct vb_deferred_call *deferred)
{
    advance(VB_CONTAINER(deferred, struct coll_request, deferred), true);
}

static void rewind_operation(struct coll_request *operation)
{
    ++*operation->uses;
    if (operation->exec.schedule.rounds)
        fegetmode(&operation->mode);
    vb_exec_rewind(&operation->exec);
}

static int start(struct vb_request *request)
{
    rewind_operation((struct coll_request *)request);
    advance((struct coll_request *)request, true);
    return MPI_SUCCESS;
}

static const struct vb_request_kind nonblocking_kind = {.destroy = destroy};
static const struct vb_request_kind persistent_kind = {.destroy = destroy, .start = start};

static VB_ALWAYS_INLINE struct coll_request *
new_operation(struct vb_comm *comm, const struct vb_request_kind *kind, uint64_t id)
{
    struct coll_request *operation =
        vb_pool_get(&comm->endpoint->pools.collectives, sizeof *operation);
    vb_request_init(&operation->request, kind, comm->endpoint, &comm->object);
    operation->is_waiting = false;
    operation->deferred.run = advance_as_caller;
    operation->exec = vb_execution(vb_comm_retain(comm), id);
    operation->exec.active.recheck = recheck;
    return operation;
}

static struct coll_request *make(struct vb_comm *comm, const struct vb_coll_call *call,
                                 enum vb_coll_form form)
{
    struct vb_coll_state *state = vb_coll_state_of(comm);
    struct coll_request *operation =
        new_operation(comm, form == VB_PERSISTENT ? &persistent_kind : &nonblocking_kind,
                      vb_next_coll_id(state, VB_SEQUENCE_REQUESTS));
    struct vb_schedule *schedule = &operation->exec.schedule;
    if (vb_unlikely(state->checks))
        vb_plan_check(schedule, &state->layout, call, form);
    enum vb_algorithm wanted = vb_wanted_algorithm(&state->layout, call);
    operation->uses = &vb_algorithm_uses[comm->endpoint->index]
                           .of[call->kind][vb_plan(schedule, &state->layout, call, wanted)];
    hold_arguments(schedule);
    return operation;
}

int vb_coll_start(struct vb_comm *comm, struct vb_coll_call call, struct vb_request **request)
{
    int error = vb_coll_resolve_aliases(comm, &call, false);
    if (error)
        return error;
    *request = &make(comm, &call, VB_NONBLOCKING)->request;
    return start(*request);
}

int vb_coll_persist(struct vb_comm *comm, struct vb_coll_call call, struct vb_request **request)
{
    int error = vb_coll_resolve_aliases(comm, &call, true);
    if (!error)
        *request = &make(comm, &call, VB_PERSISTENT)->request;
    return error;
}

static const struct vb_request *awaited_message(const struct vb_request *request)
{
    const struct coll_request *operation = (const struct coll_request *)request;
    return operation->is_waiting ? operation->exec.schedule.steps[operation->exec.completed].request
                                 : NULL;
}

struct vb_request *vb_coll_compare(struct vb_comm *comm, const struct vb_coll_call *call,
                                   int function, struct vb_disagreement *result)
{
    static const struct vb_request_kind kind = {.destroy = destroy, .inner = awaited_message};
    struct vb_coll_state *state = vb_coll_state_of(comm);
    struct coll_request *operation = new_operation(
        comm, &kind, vb_coll_id(VB_SEQUENCE_AUXILIARY, VB_FIRST_COMPARISON + state->comparisons++));
    vb_plan_comparison(&operation->exec.schedule, &state->layout, call, function, result);
    vb_exec_rewind(&operation->exec);
    advance(operation, true);
    return &operation->request;
}

static void call_continuation(struct vb_request *request, VB_UNUSED void *context)
{
    struct coll_request *operation = (struct coll_request *)request;
    operation->then(operation->argument, vb_request_outcome(request));
    vb_request_free(request);
}

void vb_coll_start_then(struct vb_comm *comm, struct vb_coll_call call, vb_coll_continuation *then,
                        void *argument)
{
    struct coll_request *operation = make(comm, &call, VB_NONBLOCKING);
    operation->then = then;
    operation->argument = argument;
    vb_request_then(&operation->request, call_continuation, NULL);
    rewind_operation(operation);
    vb_exec_advance(&operation->exec, false);
    suspend(operation);
    make_ready(operation);
}
