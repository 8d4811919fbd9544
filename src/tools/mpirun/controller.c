#include "tools/mpirun/controller.h"
#include "boot/common.h"
#include "tools/mpirun/placement.h"
#include "tools/mpirun/tree.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_TO_MENTION_GRACE (2 * VB_SECOND)
// timeout(1) sends its signal to its command, and then to the whole group.
#define TIME_FOR_ECHO (200 * VB_MILLISECOND)
#define TIMEOUT_EXIT_CODE 124

static int fatal_signal;
static int64_t fatal_signal_time;
static bool parent_uses_mpi, has_waited_enough;

static void stop_waiting(void)
{
    has_waited_enough = true;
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
        jobs_end(1);
}

static void mention_grace(void)
{
    if (running_ranks)
        say("%" PRId64 " rank%s not ended after SIGTERM, and may take %g s "
            "(VERBATIM_LAUNCH_GRACE). A second signal ends the job at once.",
            running_ranks, running_ranks == 1 ? " has" : "s have",
            (double)vb_launch_grace / VB_SECOND);
}

static void end_by_signal(int signal)
{
    static struct timer reminder = {.expire = mention_grace};
    fatal_signal = signal;
    fatal_signal_time = vb_now();
    if (signal == SIGTERM) {
        branches_tell_number(TO_SIGNAL, SIGTERM);
        loop_set_timer(&last_deadline, vb_launch_grace + TIME_TO_END);
        if (vb_launch_grace > TIME_TO_MENTION_GRACE)
            loop_set_timer(&reminder, TIME_TO_MENTION_GRACE);
    }
    jobs_end(128 + signal);
}

static void handle_signal(int signal)
{
    if (signal == SIGCHLD) {
        for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
            tree_note_exit(pid);
    } else if (signal == SIGQUIT) {
        hang_ask(NULL);
    } else if (signal == SIGUSR1 || signal == SIGUSR2) {
        branches_tell_number(TO_SIGNAL, signal);
    } else if (signal == SIGTSTP) {
        branches_tell_number(TO_SIGNAL, SIGSTOP);
        raise(SIGSTOP);
        branches_tell_number(TO_SIGNAL, SIGCONT);
    } else if (!fatal_signal) {
        end_by_signal(signal);
    } else if (signal != fatal_signal || vb_now() - fatal_signal_time > TIME_FOR_ECHO) {
        has_waited_enough = true;
    }
}

static void end_after_timeout(void)
{
    jobs_end(TIMEOUT_EXIT_CODE);
}

static void time_out(void)
{
    if (jobs_are_ending())
        return;
    say("the job has run for its %g s and is ended.", (double)options.timeout / VB_SECOND);
    hang_ask(end_after_timeout);
}

static bool is_first_job_due(void)
{
    return options.commands && !job_count && !jobs_are_ending();
}

static void start_first_job(void)
{
    if (job_start_first())
        return;
    if (hosts_are_surveyed()) {
        say("%s.", vb_failure());
        jobs_end(2);
    }
    agents_start();
}

// Handlers only record that a job is to start or that all are to end. The agents follow here.
static void update_agents(void)
{
    static int jobs_started;
    static bool was_ending;
    if (is_first_job_due() && hosts_are_surveyed())
        start_first_job();
    if (jobs_started < job_count) {
        jobs_started = job_count;
        agents_start();
    }
    if (jobs_are_ending() && !was_ending) {
        was_ending = true;
        tree_abandon_unreached();
        if (fatal_signal != SIGTERM)
            loop_set_timer(&last_deadline, TIME_TO_END);
    }
}

static void turn(void)
{
    loop_turn();
    addresses_send_news();
    update_agents();
}

static bool is_anything_running(void)
{
    return running_ranks > 0 || is_first_job_due() ||
           (parent_channel.is_open && !jobs_are_ending());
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

void controller_run(int parent_fd)
{
    static struct timer timeout = {.expire = time_out};
    last_deadline.expire = stop_waiting;
    agents_fork_local(parent_fd);
    branch_received = dispatch_message;
    loop_allow_many_files();
    loop_catch_signals(
        (int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, 0},
        handle_signal);
    placement_use_hosts(&options.hosts);
    if (parent_fd >= 0) {
        parent_channel = (struct channel){.received = receive_from_parent, .closed = lose_parent};
        channel_open(&parent_channel, parent_fd, parent_fd);
    }
    update_agents();
    if (options.timeout)
        loop_set_timer(&timeout, options.timeout);

    while (is_anything_running() && !has_waited_enough)
        turn();
    loop_cancel_timer(&timeout);
    debuggers_take_terminal_back();
    agents_shut_down();
    loop_set_timer(&last_deadline, vb_max(jobs_are_ending() ? 0 : vb_launch_timeout, TIME_TO_END));
    while (tree_has_agents() && !has_waited_enough)
        turn();
    output_files_close();
    while (output_is_pending() && !(has_waited_enough && fatal_signal))
        turn();

    int code = jobs_are_ending() ? forced_exit_code : failure_exit_code();
    if (parent_channel.is_open) {
        struct vb_bytes message = vb_wire_begin(VB_MPIRUN_ABORT);
        vb_wire_put(&message, code);
        channel_send(&parent_channel, &message);
    }
    leave(code);
}
