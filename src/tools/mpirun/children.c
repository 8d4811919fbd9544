// Starting the ranks' processes on this host.
#include "boot/host_sockets.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/machine.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// Of each pair, the first end is ours.
struct ends {
    int pmi[2], entrance[2], out[2], err[2], in[2];
};

static bool has_own_terminal(const struct plan *plan, int index)
{
    return plan->gdb_has_terminal && plan->ranks[index].rank == plan->gdb_rank;
}

static bool make_streams(struct ends *ends, const struct plan *plan, enum input input)
{
    int in[2] = {-1, -1};
    if (input == INPUT_RELAYED ? pipe2(in, O_CLOEXEC) != 0
        : input == INPUT_NONE  ? (in[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0
                               : false)
        return false;
    ends->in[0] = in[1];
    ends->in[1] = in[0];
    return relay_make_ends(plan->outputs[0], ends->out) &&
           (plan->merges_errors || relay_make_ends(plan->outputs[1], ends->err));
}

static bool make_terminal(struct ends *ends, const struct plan *plan)
{
    return relay_make_terminal(plan->outputs[0], ends->out) &&
           (ends->in[0] = fcntl(ends->out[0], F_DUPFD_CLOEXEC, 0)) >= 0 &&
           (ends->in[1] = fcntl(ends->out[1], F_DUPFD_CLOEXEC, 0)) >= 0;
}

static bool make_ends(struct ends *ends, const struct plan *plan, int index)
{
    *ends = (struct ends){{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends->pmi) == 0 &&
           admission_make_entrance(ends->entrance) &&
           (has_own_terminal(plan, index) ? make_terminal(ends, plan)
                                          : make_streams(ends, plan, plan->ranks[index].input));
}

static void close_ends(const struct ends *ends, int side)
{
    const int *pairs[] = {ends->pmi, ends->entrance, ends->out, ends->err, ends->in};
    for (size_t index = 0; index < VB_LENGTH(pairs); index++)
        if (pairs[index][side] >= 0)
            close(pairs[index][side]);
}

static _Noreturn void become_rank(const struct plan *plan, int index, const struct ends *ends,
                                  pid_t agent)
{
    if (has_own_terminal(plan, index) && setsid() > 0)
        ioctl(ends->in[1], TIOCSCTTY, 0);
    setpgid(0, 0);                // So that a script and what it runs can be signalled as one.
    prctl(PR_SET_PTRACER, agent); // Under Yama, for its stack in a hang report.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != agent)
        _exit(1);
    if (ends->in[1] >= 0)
        dup2(ends->in[1], STDIN_FILENO);
    dup2(ends->out[1], STDOUT_FILENO);
    dup2(ends->err[1] >= 0 ? ends->err[1] : ends->out[1], STDERR_FILENO);
    exec_rank(plan, index, ends->pmi[1], ends->entrance[1]);
}

static bool start_child(struct child *child, const struct plan *plan, int index)
{
    struct ends ends;
    pid_t agent = getpid(), pid = make_ends(&ends, plan, index) ? fork() : -1;
    if (pid == 0)
        become_rank(plan, index, &ends, agent);
    if (pid < 0)
        vb_failure_set("%s. Start fewer ranks on this host, or raise \"ulimit %s\"",
                       strerror(errno), errno == EMFILE ? "-Hn" : "-u");
    close_ends(&ends, 1);
    if (pid < 0) {
        close_ends(&ends, 0);
        return false;
    }
    child->pid = pid;
    if (!has_own_terminal(plan, index)) // A group's leader can start no session.
        setpgid(pid, pid);              // It may not have got that far when we signal it.
    admission_open(child, ends.entrance[0], ends.pmi[0]);
    relay_open_output(child, STDOUT_FILENO, ends.out[0]);
    child->streams[0].is_interactive = has_own_terminal(plan, index);
    if (ends.err[0] >= 0)
        relay_open_output(child, STDERR_FILENO, ends.err[0]);
    if (ends.in[0] >= 0)
        readers_add(child, ends.in[0]);
    return true;
}

// Tells the ranks that already run, if so.
static bool will_be_oversubscribed(int newcomers)
{
    int running = 0, processors = machine_own_processors();
    EACH_CHILD (child)
        running += child->pid != 0;
    if (running + newcomers <= processors)
        return false;
    EACH_CHILD (child) {
        child->job->is_oversubscribed = true;
        struct vb_bytes message = vb_wire_begin(VB_MPIRUN_OVERSUBSCRIBED);
        channel_send(&child->control, &message);
    }
    return true;
}

static bool is_finished(const struct child *child)
{
    return !child->pid && !child->streams[0].channel.is_open && !child->streams[1].channel.is_open;
}

bool children_may_write(void)
{
    EACH_CHILD (child)
        if (!child->is_ending && !is_finished(child))
            return true;
    return false;
}

// A program may spawn job after job for days.
static void forget_finished_children(void)
{
    VB_LIST_EACH (link, &children) {
        struct child *child = VB_CONTAINER(link, struct child, link);
        if (!is_finished(child))
            continue;
        local_job_release(child->job);
        vb_bytes_free(&child->control.output);
        vb_list_remove(link);
        free(child);
    }
}

static void report_binding(struct child *child, const char *host, const char *processors)
{
    char *line = vb_format("mpirun: rank %d on %s is %s%s\n", child->rank, host,
                           *processors ? "bound to processors " : "not bound", processors);
    relay_say(child, line);
    free(line);
}

void children_start(struct local_job *job, const struct plan *plan)
{
    forget_finished_children();
    admission_listen();
    job->universe_size = plan->universe_size;
    job->id = plan->id;
    job->host = vb_host_identity(plan->host_name);
    job->eager_output = plan->outputs[0].is_terminal;
    job->fault_tolerant = plan->fault_tolerant;
    job->holds_programs = plan->holds_programs;
    job->port = vb_format("%s", plan->port);
    job->host_map = vb_format("%s", plan->host_map);
    job->references += plan->rank_count;
    job->is_oversubscribed = will_be_oversubscribed(plan->rank_count);
    bool good = true;
    for (int index = 0; index < plan->rank_count; index++) {
        struct child *child = VB_NEW(struct child);
        *child = (struct child){
            .job = job, .rank = plan->ranks[index].rank, .program = plan->ranks[index].program};
        vb_list_append(&children, &child->link);
        if (plan->reports_bindings)
            report_binding(child, plan->host_name, plan->ranks[index].processors);
        good = good && start_child(child, plan, index);
        if (!good) {
            agent_report_failed_start(child, vb_failure());
            child_report_exit(child, W_EXITCODE(1, 0));
        }
    }
    readers_start(plan);
}
