#include "tools/mpirun/agent.h"
#include "tools/mpirun/binding.h"
#include "tools/mpirun/tree.h"
#include "util/clock.h"
#include "util/memory.h"
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_TO_END (2 * VB_SECOND) // After anything but a SIGTERM.
#define TIME_TO_FINISH_OUTPUT (2 * VB_SECOND)

static void count_missed_ping(void);

static int own_host = EVERY; // Until the first message.
static char *own_name;
static char **bindings; // For our ranks in the next job, or NULL.
static int64_t grace;   // VERBATIM_LAUNCH_GRACE
static bool is_shutting_down, has_waited_for_output, must_quit;

static struct timer ping_timer = {.expire = count_missed_ping};
static int64_t ping_interval;
static int missed_pings;

static void count_missed_ping(void)
{
    if (++missed_pings > PINGS_TO_MISS)
        channel_close(&upstream);
    else
        loop_set_timer(&ping_timer, ping_interval);
}

static void answer_ping(int64_t interval)
{
    ping_interval = interval;
    missed_pings = 0;
    if (interval)
        loop_set_timer(&ping_timer, interval);
    else
        loop_cancel_timer(&ping_timer);
    struct vb_bytes message = vb_wire_begin(FROM_PONG);
    channel_send(&upstream, &message);
}

static void send_machine(void)
{
    struct vb_bytes message = vb_wire_begin(FROM_MACHINE);
    vb_wire_put(&message, EVERY);
    vb_wire_put(&message, own_host);
    machine_put(&message, machine_own());
    agent_send(&message);
}

static void start_ranks(struct local_job *job, struct plan *plan)
{
    // Where the ranks outnumber the processors, the machine need not even be read.
    if (plan->shares_processors && plan->rank_count > 1 &&
        (plan->rank_count <= machine_own_processors() || !machine_own_is_real()))
        bindings = binding_share_out(machine_own(), NULL, plan->rank_count);
    for (int index = 0; bindings && index < plan->rank_count && bindings[index]; index++)
        plan->ranks[index].processors = bindings[index];
    children_start(job, plan);
    vb_texts_free(bindings);
    bindings = NULL;
}

static void start(struct vb_reader *message)
{
    int number = vb_wire_get_below(message, INT_MAX);
    struct vb_reader for_branches = *message;
    struct plan plan;
    struct vb_host_map map = {0};
    plan_get(message, &plan);
    message->bad = message->bad || !vb_host_map_parse(&map, plan.host_map, plan.size);
    if (!message->bad) {
        grace = plan.grace;
        plan.number = number;
        plan.host = own_host;
        plan.host_name = own_name;
        plan_pick_ranks(&plan, &map);
        struct local_job *job = local_job_add(number, plan.size);
        job->ranks_beneath =
            plan.rank_count + branches_start_job(number, &map, plan.size, for_branches);
        if (plan.rank_count)
            start_ranks(job, &plan);
    }
    vb_host_map_free(&map);
    plan_free(&plan);
}

static void admit_programs(struct local_job *job, uint64_t id)
{
    job->id = id;
    job->in_fence = 0;
    job->holds_programs = false;
    free(job->port); // Its parent has met the first programs.
    job->port = NULL;
    addresses_clear(&job->addresses);
    EACH_CHILD (child)
        if (child->job == job && child->is_held)
            program_accept(child);
}

static void handle_about_job(enum to_agent kind, struct vb_reader *message)
{
    struct local_job *job = local_job_find(vb_wire_get(message));
    if (job && kind == TO_FORGET) {
        local_job_forget(job);
    } else if (job && kind == TO_ADMIT) {
        admit_programs(job, (uint64_t)vb_wire_get(message));
    } else if (job && kind == TO_RELEASE) {
        job->in_fence = 0;
        EACH_CHILD (child)
            if (child->job == job)
                program_release(child);
    } else {
        while (job && vb_wire_has_more(message)) {
            int rank = vb_wire_get_below(message, job->size);
            local_job_learn_address(job, rank, vb_wire_get_text(message));
        }
    }
}

static void pass_to_children(struct vb_reader *message)
{
    int64_t job = vb_wire_get(message), rank = vb_wire_get(message);
    EACH_CHILD (child)
        if ((job == EVERY || job == child->job->number) && (rank == EVERY || rank == child->rank) &&
            !child->is_held)
            channel_write(&child->control, message->next, (size_t)(message->end - message->next));
}

static void ask_for_reports(void)
{
    EACH_CHILD (child) {
        if (!child->uses_mpi)
            continue;
        struct vb_bytes message = vb_wire_begin(VB_MPIRUN_DESCRIBE);
        channel_send(&child->control, &message);
    }
    stacks_ask();
}

static void end_job(int job)
{
    children_end(job, TIME_TO_END);
    if (job == EVERY)
        tree_abandon_unreached();
}

static void stop_waiting(void)
{
    has_waited_for_output = true;
}

// What a rank piped its output through, such as tee or gzip, may still be writing.
static void begin_shutdown(void)
{
    static struct timer deadline = {.expire = stop_waiting};
    is_shutting_down = true;
    tree_expect_end();
    loop_set_timer(&deadline, TIME_TO_FINISH_OUTPUT);
}

static void handle(int64_t kind, struct vb_reader *message)
{
    if (kind == TO_NAME) {
        own_name = vb_format("%s", vb_wire_get_text(message));
    } else if (kind == TO_GROW) {
        tree_grow_as_told(message);
    } else if (kind == TO_SURVEY) {
        send_machine();
    } else if (kind == TO_BIND) {
        while (vb_wire_has_more(message))
            append_text(&bindings, vb_format("%s", vb_wire_get_text(message)));
    } else if (kind == TO_START) {
        start(message);
    } else if (kind == TO_FORGET || kind == TO_RELEASE || kind == TO_ADMIT ||
               kind == TO_ADDRESSES) {
        handle_about_job(kind, message);
    } else if (kind == TO_HURRY) {
        upstream_hurry();
    } else if (kind == TO_CONTROL) {
        pass_to_children(message);
    } else if (kind == TO_DESCRIBE) {
        ask_for_reports();
    } else if (kind == TO_INPUT) {
        readers_give(message->next, (size_t)(message->end - message->next));
    } else if (kind == TO_CREDIT) {
        relay_credit(vb_wire_get(message));
    } else if (kind == TO_SIGNAL) {
        int signal = (int)vb_wire_get(message);
        if (signal == SIGSTOP) // mpirun stops too.
            loop_cancel_timer(&ping_timer);
        if (signal == SIGTERM)
            children_end(EVERY, grace);
        else
            children_signal(signal);
    } else if (kind == TO_END) {
        end_job((int)vb_wire_get(message));
    } else if (kind == TO_PING) {
        answer_ping(vb_wire_get(message));
    } else if (kind == TO_QUIT) {
        begin_shutdown();
    } else {
        must_quit = true;
    }
}

static void receive(struct channel *channel)
{
    struct vb_reader message;
    while (!must_quit && vb_wire_take(&channel->input, &message)) {
        struct vb_reader whole = message;
        int64_t kind = vb_wire_get(&message), host = vb_wire_get(&message);
        if (own_host == EVERY)
            own_host = (int)host;
        if (host != own_host)
            branches_route(whole);
        if (host == own_host || host == EVERY)
            handle(kind, &message);
        must_quit |= message.bad;
    }
}

static void reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        children_note_exit(pid, status);
        tree_note_exit(pid);
    }
}

// A scheduler signals every process of a job. The ranks get theirs, and we stay to report on them.
static void handle_signal(int signal)
{
    if (signal == SIGCHLD)
        reap();
    else if (signal == SIGTERM || signal == SIGHUP)
        children_end(EVERY, signal == SIGTERM ? grace : TIME_TO_END);
}

static bool has_work(void)
{
    return !is_shutting_down || tree_has_agents() ||
           (children_may_write() && !has_waited_for_output);
}

void agent_run(int read_fd, int write_fd)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "mpirun-agent");
    loop_allow_many_files();
    loop_catch_signals((int[]){SIGCHLD, SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, 0},
                       handle_signal);
    upstream.received = receive;
    branch_received = local_jobs_take;
    channel_open(&upstream, read_fd, write_fd);
    while (upstream.is_open && !must_quit && has_work()) {
        loop_turn();
        addresses_send_news();
    }
    EACH_BRANCH (branch) // Their agents then end their own ranks.
        channel_close(&branch->channel);
    children_sweep();
    upstream_flush();
    while (upstream.is_open && vb_bytes_size(&upstream.output))
        loop_turn();
    _exit(0);
}
