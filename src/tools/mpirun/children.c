// The ranks' processes on this host, from fork to wait.
#include "boot/common.h"
#include "boot/host_sockets.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/machine.h"
#include "tools/mpirun/store.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_TO_END (2 * VB_SECOND) // From SIGTERM to SIGKILL.

static void record_file(struct child *child, struct vb_reader *message)
{
    const char *path = vb_wire_get_text(message);
    struct vb_key key = vb_key(vb_hash_text(path));
    free(vb_map_remove(&child->files, key));
    if (vb_wire_get(message))
        vb_map_put(&child->files, key, vb_format("%s", path));
}

static void remove_files(struct child *child)
{
    size_t position = 0;
    for (const char *path; (path = vb_map_next(&child->files, &position));)
        unlink(path);
    store_clear(&child->files);
}

static void report(struct child *child, enum from_agent kind, struct vb_reader contents,
                   enum urgency urgency)
{
    struct vb_bytes message = agent_begin(kind, child);
    vb_wire_put_rest(&message, contents);
    local_jobs_report(&message, urgency);
}

static void handle_control(struct child *child, struct vb_reader whole)
{
    struct vb_reader message = whole;
    int64_t kind = vb_wire_get(&message);
    if (kind == VB_MPIRUN_OWNS_FILE) {
        record_file(child, &message);
    } else if (kind == VB_MPIRUN_BORROW) {
        if (child->pmi.is_open)
            vb_host_sockets_lend(child->pmi.writer.fd, child->job->host);
    } else if (kind == VB_MPIRUN_PUBLISH) {
        report(child, FROM_ADDRESS, message, MAY_WAIT);
    } else if (kind == VB_MPIRUN_ASK) {
        local_job_ask_address(child, vb_wire_get_below(&message, child->job->size));
    } else {
        if (kind == VB_MPIRUN_IN_USE)
            child->uses_mpi = vb_wire_get(&message);
        if (kind == VB_MPIRUN_ABORT) // What it printed explains, and should come first.
            relay_drain(child);
        report(child, FROM_CONTROL, whole,
               kind == VB_MPIRUN_IN_USE || kind == VB_MPIRUN_REPORT ? MAY_WAIT : AT_ONCE);
    }
}

static void receive_from_control(struct channel *channel)
{
    struct vb_reader message;
    while (vb_wire_take(&channel->input, &message))
        handle_control(VB_CONTAINER(channel, struct child, control), message);
}

static void send_job_info(struct child *child, const struct plan *plan, bool oversubscribed)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_JOB_INFO);
    vb_wire_put(&message, VB_MPIRUN_VERSION);
    vb_wire_put(&message, (int64_t)plan->id);
    vb_wire_put(&message, plan->universe_size);
    vb_wire_put(&message, oversubscribed);
    vb_wire_put(&message, plan->fault_tolerant);
    vb_wire_put(&message, (int64_t)child->job->host);
    vb_wire_put_text(&message, plan->host_map);
    vb_wire_put_text(&message, plan->port);
    channel_send(&child->control, &message);
}

// Of each pair, the first end is ours.
struct ends {
    int pmi[2], control[2], out[2], err[2], in[2];
};

static bool make_ends(struct ends *ends, enum input input)
{
    *ends = (struct ends){{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    int in[2] = {-1, -1};
    if (input == INPUT_RELAYED ? pipe2(in, O_CLOEXEC) != 0
        : input == INPUT_NONE  ? (in[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0
                               : false)
        return false;
    ends->in[0] = in[1];
    ends->in[1] = in[0];
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends->pmi) == 0 &&
           socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends->control) == 0 &&
           pipe2(ends->out, O_CLOEXEC) == 0 && pipe2(ends->err, O_CLOEXEC) == 0;
}

static void close_ends(const struct ends *ends, int side)
{
    const int *pairs[] = {ends->pmi, ends->control, ends->out, ends->err, ends->in};
    for (size_t index = 0; index < VB_LENGTH(pairs); index++)
        if (pairs[index][side] >= 0)
            close(pairs[index][side]);
}

static _Noreturn void become_rank(const struct plan *plan, int index, const struct ends *ends, pid_t agent)
{
    setpgid(0, 0); // So that a script and what it runs can be signalled as one.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != agent)
        _exit(1);
    if (ends->in[1] >= 0)
        dup2(ends->in[1], STDIN_FILENO);
    dup2(ends->out[1], STDOUT_FILENO);
    dup2(ends->err[1], STDERR_FILENO);
    exec_rank(plan, index, ends->pmi[1], ends->control[1]);
}

static bool start_child(struct child *child, const struct plan *plan, int index)
{
    struct ends ends;
    pid_t agent = getpid(), pid = make_ends(&ends, plan->ranks[index].input) ? fork() : -1;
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
    setpgid(pid, pid); // It may not have got that far when we signal it.
    channel_open(&child->pmi, ends.pmi[0], ends.pmi[0]);
    channel_open(&child->control, ends.control[0], ends.control[0]);
    relay_open_output(child, STDOUT_FILENO, ends.out[0]);
    relay_open_output(child, STDERR_FILENO, ends.err[0]);
    if (ends.in[0] >= 0)
        relay_open_input(ends.in[0]);
    return true;
}

static void report_exit(struct child *child, int status)
{
    struct vb_bytes message = agent_begin(FROM_EXIT, child);
    vb_wire_put(&message, status);
    local_jobs_report(&message, status == 0 && !child->uses_mpi ? MAY_WAIT : AT_ONCE);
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
        vb_map_clear(&child->awaited);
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
    job->universe_size = plan->universe_size;
    job->id = plan->id;
    job->host = vb_host_identity(plan->host_name);
    job->eager_output = plan->eager_output;
    job->host_map = vb_format("%s", plan->host_map);
    job->references += plan->rank_count;
    bool oversubscribed = will_be_oversubscribed(plan->rank_count);
    bool good = true;
    for (int index = 0; index < plan->rank_count; index++) {
        struct child *child = VB_NEW(struct child);
        *child = (struct child){.job = job,
                                .rank = plan->ranks[index].rank,
                                .program = plan->ranks[index].program,
                                .pmi.received = pmi_serve,
                                .control.received = receive_from_control};
        vb_list_append(&children, &child->link);
        if (plan->reports_bindings)
            report_binding(child, plan->host_name, plan->ranks[index].processors);
        good = good && start_child(child, plan, index);
        if (good) {
            send_job_info(child, plan, oversubscribed);
        } else {
            agent_report_failed_start(child, vb_failure());
            report_exit(child, W_EXITCODE(1, 0));
        }
    }
}

void children_note_exit(pid_t pid, int status)
{
    EACH_CHILD (child) {
        if (child->pid != pid)
            continue;
        child->pid = 0;
        if (status != 0)
            kill(-pid, SIGKILL); // Under --with-ft, a failed rank must not live on in its children.
        channel_drain(&child->pmi);
        channel_drain(&child->control);
        relay_drain(child);
        channel_close(&child->pmi);
        channel_close(&child->control);
        remove_files(child);
        report_exit(child, status);
    }
}

// A shell with job control, or setsid, takes a rank out of the group that we made for it.
static void signal_child(const struct child *child, int signal)
{
    if (child->pid && kill(-child->pid, signal) != 0)
        kill(child->pid, signal);
}

void children_signal(int signal)
{
    EACH_CHILD (child)
        signal_child(child, signal);
}

static void kill_ending_children(void)
{
    EACH_CHILD (child)
        if (child->is_ending)
            signal_child(child, SIGKILL);
}

void children_end(int job)
{
    static struct timer deadline = {.expire = kill_ending_children};
    EACH_CHILD (child) {
        if (child->is_ending || (job != EVERY && job != child->job->number))
            continue;
        child->is_ending = true;
        signal_child(child, SIGTERM);
        signal_child(child, SIGCONT);
        loop_set_timer(&deadline, TIME_TO_END);
    }
}

static pid_t parent_of(pid_t pid)
{
    char path[32], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *after_name = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    return after_name ? (pid_t)strtol(after_name + strlen(") S"), NULL, 10) : 0;
}

static bool kill_own_children(void)
{
    bool killed = false;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == getpid())
            killed |= kill(pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    return killed;
}

// As their subreaper, we inherit each generation when the one before it has died.
void children_sweep(void)
{
    children_signal(SIGKILL);
    for (int status;;) {
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid == 0 && kill_own_children())
            pid = waitpid(-1, &status, 0);
        if (pid <= 0)
            break;
        children_note_exit(pid, status);
    }
    EACH_CHILD (child)
        relay_finish(child);
}
