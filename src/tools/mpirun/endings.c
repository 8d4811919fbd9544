// Signalling the ranks' processes on this host, and seeing them end.
#include "tools/mpirun/agent.h"
#include "tools/mpirun/processes.h"
#include "util/clock.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_BETWEEN_LOOKS (500 * VB_MILLISECOND)

void child_report_exit(struct child *child, int status)
{
    struct vb_bytes message = agent_begin(FROM_EXIT, child);
    vb_wire_put(&message, status);
    local_jobs_report(&message, status == 0 && !child->uses_mpi ? MAY_WAIT : AT_ONCE);
}

static void finish(struct child *child)
{
    if (child->status != 0) // Under --with-ft, a failed rank must not live on in its children.
        kill(-child->pid, SIGKILL);
    child->pid = 0;
    admission_close(child);
    program_end(child);
    readers_remove(child);
    relay_drain(child);
    child_report_exit(child, child->status);
}

// A wrapper dies of SIGTERM at once, while its program may be writing a checkpoint.
static void finish_exited_children(void)
{
    EACH_CHILD (child)
        if (child->pid && child->has_exited &&
            !(child->has_time && (kill(-child->pid, 0) == 0 || program_is_running(child))))
            finish(child);
}

void children_note_exit(pid_t pid, int status)
{
    EACH_CHILD (child)
        if (child->pid == pid && !child->has_exited) {
            child->has_exited = true;
            child->status = status;
        }
    finish_exited_children();
}

// A shell with job control, or setsid, takes a rank or its program out of the group that we made.
static void signal_child(struct child *child, int signal)
{
    if (!child->pid)
        return;
    if (kill(-child->pid, signal) != 0 && !child->has_exited)
        kill(child->pid, signal);
    pid_t program = child->program_pid;
    if (program > 0 && program != child->pid && getpgid(program) != child->pid &&
        process_descends_from(program, getpid()))
        kill(program, signal);
}

void children_signal(int signal)
{
    EACH_CHILD (child)
        signal_child(child, signal);
}

static void kill_ending_children(void)
{
    EACH_CHILD (child) {
        if (child->is_ending)
            signal_child(child, SIGKILL);
        child->has_time = false;
    }
    finish_exited_children();
}

static void terminate_wrappers(void);

static struct timer wrapper_timer = {.expire = terminate_wrappers};

// Not at the first look, so that they can write the program's last lines.
static void terminate_wrappers(void)
{
    EACH_CHILD (child) {
        if (!child->signalled_first)
            continue;
        child->looks_since_end +=
            child->program_pid != child->signalled_first || !program_is_running(child);
        if (child->looks_since_end < 2) {
            loop_set_timer(&wrapper_timer, TIME_BETWEEN_LOOKS);
        } else {
            child->signalled_first = 0;
            signal_child(child, SIGTERM);
        }
    }
}

// The pipe through which another of the rank's processes reads the program's stream, or 0.
static ino_t wrappers_pipe(struct child *child, int fd)
{
    ino_t pipe =
        child->pid && program_is_running(child) ? process_pipe_at(child->program_pid, fd) : 0;
    for (const struct stream *stream = child->streams; stream < child->streams + 2; stream++)
        if (pipe && stream->channel.is_open &&
            process_pipe_at(getpid(), stream->channel.reader.fd) == pipe)
            return 0;
    return pipe;
}

// A program whose output goes through tee would die of SIGPIPE without that. So then only it gets
// the signal now, with the scripts that would take its end for success and go on.
static void terminate(struct child *child)
{
    ino_t out = wrappers_pipe(child, STDOUT_FILENO), err = wrappers_pipe(child, STDERR_FILENO);
    if (out || err) {
        child->signalled_first = child->program_pid;
        for (pid_t pid = child->program_pid, parent; process_descends_from(pid, getpid());
             pid = parent) {
            parent = process_parent(pid);
            if (pid == child->program_pid ||
                !(process_holds_pipe(pid, out) || process_holds_pipe(pid, err)))
                kill(pid, SIGTERM);
        }
        loop_set_timer(&wrapper_timer, TIME_BETWEEN_LOOKS);
    } else {
        signal_child(child, SIGTERM);
    }
    signal_child(child, SIGCONT);
}

void children_end(int job, int64_t time_to_end)
{
    kill_deadline.expire = kill_ending_children;
    EACH_CHILD (child) {
        if (child->is_ending || (job != EVERY && job != child->job->number))
            continue;
        child->is_ending = child->has_time = true;
        terminate(child);
        loop_set_timer(&kill_deadline, time_to_end);
    }
}

// As their subreaper, we inherit each generation when the one before it has died.
void children_sweep(void)
{
    children_signal(SIGKILL);
    kill_ending_children();
    for (int status;;) {
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid == 0 && processes_kill_children())
            pid = waitpid(-1, &status, 0);
        if (pid <= 0)
            break;
        children_note_exit(pid, status);
    }
    EACH_CHILD (child)
        relay_finish(child);
}
