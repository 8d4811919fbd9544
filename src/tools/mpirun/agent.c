#include "tools/mpirun/agent.h"
#include "tools/mpirun/store.h"
#include "util/clock.h"
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define TIME_TO_FINISH_OUTPUT (2 * VB_SECOND)

static void count_missed_ping(void);

static bool is_shutting_down, must_quit;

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
    loop_set_timer(&ping_timer, interval);
    struct vb_bytes message = agent_begin(FROM_PONG, NULL);
    agent_send(&message);
}

static void start(struct vb_reader *message)
{
    int job = vb_wire_get_below(message, INT_MAX);
    struct plan plan;
    plan_get(message, &plan);
    if (!message->bad)
        children_start(job, &plan);
    plan_free(&plan);
}

static void take_value(struct child *child, struct vb_reader message)
{
    const char *key = vb_wire_get_text(&message);
    bool found = vb_wire_get(&message);
    const char *value = vb_wire_get_text(&message);
    if (found)
        store_put(&child->job->values, key, value);
    pmi_answer_get(child, found ? value : NULL);
}

static void pass_to_children(enum to_agent kind, struct vb_reader *message)
{
    int64_t job = vb_wire_get(message), rank = vb_wire_get(message);
    EACH_CHILD (child) {
        if ((job != EVERY && job != child->job->number) || (rank != EVERY && rank != child->rank))
            continue;
        if (kind == TO_RELEASE)
            pmi_release(child);
        else if (kind == TO_VALUE)
            take_value(child, *message);
        else
            channel_write(&child->control, message->next, (size_t)(message->end - message->next));
    }
}

static void stop_waiting(void)
{
    must_quit = true;
}

// What a rank piped its output through, such as tee or gzip, may still be writing.
static void begin_shutdown(void)
{
    static struct timer deadline = {.expire = stop_waiting};
    is_shutting_down = true;
    loop_set_timer(&deadline, TIME_TO_FINISH_OUTPUT);
}

static void handle(struct vb_reader *message)
{
    int64_t kind = vb_wire_get(message);
    if (kind == TO_START) {
        start(message);
    } else if (kind == TO_RELEASE || kind == TO_VALUE || kind == TO_CONTROL) {
        pass_to_children(kind, message);
    } else if (kind == TO_INPUT) {
        relay_input(message->next, (size_t)(message->end - message->next));
    } else if (kind == TO_CREDIT) {
        relay_credit(vb_wire_get(message));
    } else if (kind == TO_SIGNAL) {
        int signal = (int)vb_wire_get(message);
        if (signal == SIGSTOP) // mpirun stops too.
            loop_cancel_timer(&ping_timer);
        children_signal(signal);
    } else if (kind == TO_END) {
        children_end((int)vb_wire_get(message));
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
        handle(&message);
        must_quit |= message.bad;
    }
}

// A scheduler signals every process of a job. The ranks get theirs, and we stay to report on them.
static void handle_signal(int signal)
{
    if (signal == SIGCHLD)
        children_reap();
    else if (signal == SIGTERM || signal == SIGHUP)
        children_end(EVERY);
}

void agent_run(int read_fd, int write_fd)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "mpirun-agent");
    loop_allow_many_files();
    loop_catch_signals((int[]){SIGCHLD, SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, 0},
                       handle_signal);
    upstream.received = receive;
    channel_open(&upstream, read_fd, write_fd);
    while (upstream.is_open && !must_quit && (!is_shutting_down || children_may_write()))
        loop_turn();
    children_sweep();
    while (upstream.is_open && vb_bytes_size(&upstream.output))
        loop_turn();
    _exit(0);
}
