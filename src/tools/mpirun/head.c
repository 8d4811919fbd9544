#include "tools/mpirun/head.h"
#include "boot/common.h"
#include "tools/mpirun/store.h"
#include "util/clock.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

// After the agents' own SIGKILL, with time to spare.
#define TIME_TO_END (5 * VB_SECOND)
#define TIMEOUT_EXIT_CODE 124

static void receive_from_parent(struct channel *channel);
static void lose_parent(struct channel *channel);

// To the process that started this mpirun in order to spawn, if one did.
static struct channel parent = {.received = receive_from_parent, .closed = lose_parent};
static bool parent_uses_mpi;

static int exit_code = -1, fatal_signal;
static bool is_out_of_patience;

bool head_is_ending(void)
{
    return exit_code >= 0;
}

static void lose_patience(void)
{
    is_out_of_patience = true;
}

static struct alarm patience = {.ring = lose_patience};

void head_end(int code)
{
    if (head_is_ending())
        return;
    exit_code = code;
    struct vb_buffer message = vb_wire_begin(TO_END);
    vb_wire_put(&message, EVERY);
    hosts_tell_all(&message);
    hosts_abandon_unreached();
    loop_set_alarm(&patience, TIME_TO_END);
}

static struct vb_buffer wrap_for_line(int job, int rank, struct vb_buffer *message)
{
    struct vb_buffer wrapped = vb_wire_begin(TO_LINE);
    vb_wire_put(&wrapped, job);
    vb_wire_put(&wrapped, rank);
    vb_wire_end(message);
    vb_buffer_append(&wrapped, message->data, vb_buffer_size(message));
    vb_buffer_free(message);
    return wrapped;
}

void head_tell_line(const struct rank *rank, struct vb_buffer *message)
{
    if (!rank) {
        channel_send(&parent, message);
        return;
    }
    struct vb_buffer wrapped = wrap_for_line(rank->job->number, rank->number, message);
    channel_send(&rank->host->channel, &wrapped);
}

void head_tell_all_lines(struct vb_buffer *message)
{
    struct vb_buffer wrapped = wrap_for_line(EVERY, EVERY, message);
    hosts_tell_all(&wrapped);
}

static void handle_line(struct rank *rank, struct vb_reader *message)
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
    struct vb_buffer message = vb_wire_begin(TO_VALUE);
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
        rank->has_greeted = true;
        job_enter_fence(rank->job);
    } else if (kind == FROM_GET) {
        answer_get(rank, vb_wire_get_text(message));
    } else if (kind == FROM_LINE) {
        handle_line(rank, message);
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

void head_receive(struct channel *channel)
{
    struct host *host = VB_CONTAINER(channel, struct host, channel);
    host->missed_pings = 0;
    struct vb_reader message;
    while (vb_wire_take(&channel->input, &message))
        if (!handle_from_agent(&message))
            failure_of_host(host, "its agent's messages are garbled");
}

static void receive_from_parent(struct channel *channel)
{
    struct vb_reader message;
    while (vb_wire_take(&channel->input, &message)) {
        int64_t kind = vb_wire_get(&message);
        if (kind == VB_MPIRUN_IN_USE)
            parent_uses_mpi = vb_wire_get(&message);
        else if (kind == VB_MPIRUN_SPAWN)
            job_spawn(NULL, &message);
    }
}

static void lose_parent(VB_UNUSED struct channel *channel)
{
    if (parent_uses_mpi)
        head_end(1);
}

static void signal_ranks(int signal)
{
    struct vb_buffer message = vb_wire_begin(TO_SIGNAL);
    vb_wire_put(&message, signal);
    hosts_tell_all(&message);
}

static void handle_signal(int signal)
{
    if (signal == SIGCHLD) {
        hosts_reap();
    } else if (signal == SIGQUIT) {
        hang_ask(NULL);
    } else if (signal == SIGUSR1 || signal == SIGUSR2) {
        signal_ranks(signal);
    } else if (signal == SIGTSTP) {
        signal_ranks(SIGSTOP);
        raise(SIGSTOP);
        signal_ranks(SIGCONT);
    } else if (fatal_signal) {
        is_out_of_patience = true;
    } else {
        fatal_signal = signal;
        head_end(128 + signal);
    }
}

static void end_after_timeout(void)
{
    head_end(TIMEOUT_EXIT_CODE);
}

static void time_out(void)
{
    if (head_is_ending())
        return;
    say("the job has run for its %g s and is ended.", (double)options.timeout / VB_SECOND);
    hang_ask(end_after_timeout);
}

static bool is_anything_running(void)
{
    return running_ranks > 0 || (parent.is_open && !head_is_ending());
}

static bool is_any_agent_left(void)
{
    EACH_HOST (host)
        if (host->channel.is_open || host->starter)
            return true;
    return false;
}

// A shell stops a loop only if its command died of the Ctrl-C.
static _Noreturn void leave(int code)
{
    if (fatal_signal && code == 128 + fatal_signal) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, fatal_signal);
        raise(fatal_signal);
        sigprocmask(SIG_UNBLOCK, &only, NULL);
    }
    _exit(code);
}

void head_run(int parent_fd)
{
    static struct alarm timeout = {.ring = time_out};
    hosts_fork_local_agent(parent_fd);
    loop_allow_many_files();
    loop_catch_signals(
        (int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, 0},
        handle_signal);
    if (parent_fd >= 0) {
        jobs_use_hosts(&(struct host_list){0});
        channel_open(&parent, parent_fd, parent_fd);
    } else {
        jobs_use_hosts(&options.commands[0].hosts);
        job_start(options.commands, options.command_count, NULL);
        hosts_start_agents();
    }
    if (options.timeout)
        loop_set_alarm(&timeout, options.timeout);

    while (is_anything_running() && !is_out_of_patience)
        loop_turn();
    loop_cancel_alarm(&timeout);
    hosts_dismiss();
    if (!head_is_ending())
        loop_set_alarm(&patience, vb_max(vb_launch_timeout, TIME_TO_END));
    while (is_any_agent_left() && !is_out_of_patience)
        loop_turn();
    while (output_is_pending() && !(is_out_of_patience && fatal_signal))
        loop_turn();

    int code = head_is_ending() ? exit_code : failure_exit_code();
    if (parent.is_open) {
        struct vb_buffer message = vb_wire_begin(VB_MPIRUN_ABORT);
        vb_wire_put(&message, code);
        channel_send(&parent, &message);
    }
    leave(code);
}
