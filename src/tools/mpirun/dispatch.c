// What mpirun does about each message from an agent.
#include "tools/mpirun/controller.h"
#include "util/clock.h"
#include <unistd.h>

static void enter_fence(struct job *job)
{
    if (++job->in_fence < job->size) {
        failure_check_stragglers(job);
        return;
    }
    job->in_fence = 0;
    job->is_initialized = true;
    branches_tell_number(TO_RELEASE, job->number);
    job_answer_parent(job, "");
}

static void handle_control(struct rank *rank, struct vb_reader *message)
{
    int64_t kind = vb_wire_get(message);
    if (kind == VB_MPIRUN_IN_USE) {
        rank->in_use = vb_wire_get(message);
        rank->has_used = true;
    } else if (kind == VB_MPIRUN_ABORT) {
        failure_abort(rank, (int)vb_wire_get(message) & 255);
    } else if (kind == VB_MPIRUN_IS_WRONG) {
        failure_deny_success((int)vb_wire_get(message) & 255);
    } else if (kind == VB_MPIRUN_STACK) {
        const char *event = vb_wire_get_text(message);
        failure_show_stack(rank, event, vb_wire_get_text(message));
    } else if (kind == VB_MPIRUN_REPORT) {
        hang_take_report(rank, message);
    } else if (kind == VB_MPIRUN_NEEDS_TIME) {
        loop_put_off_timer(&last_deadline, TIME_TO_END);
    } else if (kind == VB_MPIRUN_SPAWN) {
        job_spawn(rank, message);
    } else if (kind == VB_MPIRUN_CANNOT_START) {
        int code = (int)vb_wire_get(message);
        failure_to_start(rank, code, vb_wire_get_text(message));
    }
}

static void subscribe(struct branch *branch, struct job *job, int rank)
{
    addresses_subscribe(&job->addresses, rank, branch);
    if (!job->is_hurried && addresses_must_fetch(&job->addresses, rank)) {
        job->is_hurried = true;
        hosts_hurry();
    }
}

static void handle_about_rank(struct branch *branch, enum from_agent kind, struct rank *rank,
                              struct vb_reader *message)
{
    if (kind == FROM_OUTPUT) {
        int fd = vb_wire_get(message) == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
        size_t size;
        const char *bytes = vb_wire_get_bytes(message, &size);
        output_from_rank(rank, fd, bytes, size);
    } else if (kind == FROM_ADDRESS) {
        rank->has_published = true;
        addresses_add(&rank->job->addresses, rank->number, vb_wire_get_text(message));
    } else if (kind == FROM_FENCE) {
        rank->has_entered_init = true;
        enter_fence(rank->job);
    } else if (kind == FROM_NEXT_PROGRAM) {
        failure_judge_next_program(rank);
    } else if (kind == FROM_SUBSCRIBE && rank->job->running) {
        subscribe(branch, rank->job, rank->number);
    } else if (kind == FROM_PROGRAM) {
        debuggers_note_program(rank, message);
    } else if (kind == FROM_STACK) {
        hang_take_stack(rank, message);
    } else if (kind == FROM_CONTROL) {
        handle_control(rank, message);
    } else if (kind == FROM_EXIT) {
        failure_judge_exit(rank, (int)vb_wire_get(message));
    }
}

static bool handle(struct branch *branch, struct vb_reader *message)
{
    enum from_agent kind = vb_wire_get(message);
    if (kind == FROM_INPUT_TAKEN) {
        vb_wire_get(message);
        struct host *host = hosts[vb_wire_get_below(message, host_count)];
        input_note_taken(host, vb_wire_get(message));
    } else if (kind == FROM_MACHINE) {
        vb_wire_get(message);
        host_take_machine(message);
        return !message->bad;
    } else if (kind == FROM_LOST) {
        agents_take_loss(branch, message);
    } else {
        struct job *job = jobs[vb_wire_get_below(message, job_count)];
        struct rank *rank = &job->ranks[vb_wire_get_below(message, job->size)];
        if (message->bad)
            return false;
        handle_about_rank(branch, kind, rank, message);
    }
    return true;
}

bool dispatch_message(struct branch *branch, struct vb_reader message)
{
    agents_note_answer(branch);
    struct vb_reader merged = message, part;
    if (vb_wire_get(&merged) != FROM_MERGED)
        return handle(branch, &message);
    while (vb_wire_get_message(&merged, &part))
        if (!handle(branch, &part))
            return false;
    return true;
}
