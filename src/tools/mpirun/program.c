// A rank's MPI program, from its admission to its end: what it asks of the agent, and is told.
#include "boot/common.h"
#include "boot/host_sockets.h"
#include "boot/join.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/processes.h"
#include "tools/mpirun/store.h"
#include "util/clock.h"
#include "util/memory.h"
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define TIME_TO_ASK_AGAIN (2 * VB_SECOND)

uint64_t agent_name;
struct timer kill_deadline;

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
    } else if (kind == VB_MPIRUN_PUBLISH) {
        report(child, FROM_ADDRESS, message, MAY_WAIT);
    } else if (kind == VB_MPIRUN_ASK) {
        local_job_ask_address(child, vb_wire_get_below(&message, child->job->size));
    } else {
        if (kind == VB_MPIRUN_NEEDS_TIME)
            loop_put_off_timer(&kill_deadline, TIME_TO_ASK_AGAIN);
        if (kind == VB_MPIRUN_IN_USE)
            child->uses_mpi = vb_wire_get(&message);
        // What it printed explains, and should come first.
        if (kind == VB_MPIRUN_ABORT || kind == VB_MPIRUN_STACK)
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

static void serve_requests(struct channel *channel)
{
    struct child *child = VB_CONTAINER(channel, struct child, requests);
    for (; vb_bytes_size(&channel->input); vb_bytes_consume(&channel->input, 1)) {
        if (*vb_bytes_front(&channel->input) == VB_MPIRUN_BORROW) {
            vb_host_sockets_lend(channel->writer.fd, child->job->host);
            continue;
        }
        channel_drain(&child->control); // Its address comes first.
        struct vb_bytes message = agent_begin(FROM_FENCE, child);
        local_jobs_report(&message, MAY_WAIT);
    }
}

void program_release(struct child *child)
{
    if (child->requests.is_open)
        channel_write(&child->requests, &(char){VB_MPIRUN_FENCE}, 1);
}

struct vb_bytes program_begin_answer(void)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_JOB_INFO);
    vb_wire_put(&message, VB_MPIRUN_VERSION);
    return message;
}

void program_accept(struct child *child)
{
    const struct local_job *job = child->job;
    struct vb_bytes message = program_begin_answer();
    vb_wire_put(&message, VB_JOIN_ACCEPTED);
    vb_wire_put(&message, child->rank);
    vb_wire_put(&message, job->size);
    vb_wire_put(&message, child->program);
    vb_wire_put(&message, (int64_t)job->id);
    vb_wire_put(&message, job->universe_size);
    vb_wire_put(&message, job->is_oversubscribed);
    vb_wire_put(&message, job->fault_tolerant);
    vb_wire_put(&message, (int64_t)job->host);
    vb_wire_put(&message, (int64_t)agent_name);
    vb_wire_put_text(&message, job->host_map);
    vb_wire_put_text(&message, job->port);
    channel_send(&child->requests, &message);
    child->is_held = false;
}

// Its sockets close at an exec too, and may stay open in a process that it has forked.
bool program_is_running(struct child *child)
{
    channel_drain(&child->control);
    return child->control.is_open && (kill(child->program_pid, 0) == 0 || errno == EPERM);
}

void program_end(struct child *child)
{
    channel_drain(&child->requests);
    channel_drain(&child->control);
    channel_close(&child->requests);
    channel_close(&child->control);
    vb_map_clear(&child->awaited);
    remove_files(child);
}

static void report_program(struct child *child)
{
    char *path = process_program(child->program_pid);
    struct vb_bytes message = agent_begin(FROM_PROGRAM, child);
    vb_wire_put_text(&message, path);
    vb_wire_put(&message, child->program_pid);
    local_jobs_report(&message, child->job->holds_programs ? AT_ONCE : MAY_WAIT);
    free(path);
}

void program_begin(struct child *child, pid_t pid, const int *sockets)
{
    bool is_first = !child->program_pid;
    program_end(child);
    child->program_pid = pid;
    child->control.received = receive_from_control;
    child->requests.received = serve_requests;
    channel_open(&child->control, sockets[VB_JOIN_CONTROL], sockets[VB_JOIN_CONTROL]);
    channel_open(&child->requests, sockets[VB_JOIN_REQUESTS], sockets[VB_JOIN_REQUESTS]);
    report_program(child);
    if (is_first && child->job->holds_programs) {
        child->is_held = true;
    } else if (is_first) {
        program_accept(child);
    } else if (!child->is_held) {
        // If the last one has left MPI in use, the rank has failed, and must not live on.
        child->is_held = !child->uses_mpi;
        if (child->uses_mpi)
            kill(-child->pid, SIGKILL);
        struct vb_bytes message = agent_begin(FROM_NEXT_PROGRAM, child);
        agent_send(&message);
    }
}
