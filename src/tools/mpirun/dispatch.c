// What mpirun does about each message from an agent.
#include "tools/mpirun/controller.h"
#include "tools/mpirun/store.h"
#include <unistd.h>

static void enter_fence(struct job *job)
{
    if (++job->in_fence < job->size) {
        failure_check_stragglers(job);
        return;
    }
    job->in_fence = 0;
    job->is_initialized = true;
    struct vb_bytes message = vb_wire_begin(TO_RELEASE);
    vb_wire_put(&message, job->number);
    vb_wire_put(&message, EVERY);
    hosts_tell_all(&message);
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
    } else if (kind == VB_MPIRUN_REPORT) {
        hang_take_report(rank, message);
    } else if (kind == VB_MPIRUN_SPAWN) {
        job_spawn(rank, message);
    } else if (kind == VB_MPIRUN_CANNOT_START) {
        int code = (int)vb_wire_get(message);
        failure_to_start(rank, code, vb_wire_get_text(message));
    }
}

static void answer_get(struct rank *rank, const char *key)
{
    const char *value = store_get(&rank->job->values, key);
    struct vb_bytes message = vb_wire_begin(TO_VALUE);
    vb_wire_put(&message, rank->job->number);
    vb_wire_put(&message, rank->number);
    vb_wire_put_text(&message, key);
    vb_wire_put(&message, value != NULL);
    vb_wire_put_text(&message, value);
    channel_send(&rank->host->channel, &message);
}

static void handle_about_rank(enum from_agent kind, struct rank *rank, struct vb_reader *message)
{
    if (kind == FROM_OUTPUT) {
        int fd = vb_wire_get(message) == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
        size_t size;
        const char *bytes = vb_wire_get_bytes(message, &size);
        output_from_rank(rank, fd, bytes, size);
    } else if (kind == FROM_PUT) {
        const char *key = vb_wire_get_text(message);
        store_put(&rank->job->values, key, vb_wire_get_text(message));
    } else if (kind == FROM_FENCE) {
        rank->has_entered_init = true;
        enter_fence(rank->job);
    } else if (kind == FROM_GET) {
        answer_get(rank, vb_wire_get_text(message));
    } else if (kind == FROM_CONTROL) {
        handle_control(rank, message);
    } else if (kind == FROM_EXIT) {
        failure_judge_exit(rank, (int)vb_wire_get(message));
    }
}

static bool handle_from_agent(struct vb_reader *message)
{
    enum from_agent kind = vb_wire_get(message);
    if (kind == FROM_INPUT_TAKEN)
        input_read_more();
    if (kind == FROM_INPUT_TAKEN || kind == FROM_PONG)
        return true;
    struct job *job = jobs[vb_wire_get_below(message, job_count)];
    struct rank *rank = &job->ranks[vb_wire_get_below(message, job->size)];
    if (message->bad)
        return false;
    handle_about_rank(kind, rank, message);
    return true;
}

void dispatch_messages(struct channel *channel)
{
    struct host *host = VB_CONTAINER(channel, struct host, channel);
    host->missed_pings = 0;
    struct vb_reader message;
    while (vb_wire_take(&channel->input, &message))
        if (!handle_from_agent(&message))
            failure_of_host(host, "its agent's messages are garbled");
}
