// The agents' lives: starting them, finding out whether they answer, and ending them.
#include "boot/common.h"
#include "tools/mpirun/abi.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/controller.h"
#include "util/clock.h"
#include "util/memory.h"
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void ping_hosts(void);

static struct timer ping_timer = {.expire = ping_hosts};
static bool are_shutting_down;

// An ssh that is still connecting has no agent to see the end of its input.
static void lose(struct host *host, char *cause)
{
    if (host->starter && !host->is_local && !host->shares_starter)
        kill(host->starter, SIGTERM);
    host->starter = 0;
    failure_of_host(host, cause);
    free(cause);
}

static void lose_unreached(struct host *host)
{
    lose(host, vb_format("no agent came up there. Check that \"%s %s %s --version\" works "
                         "without a question or a password",
                         host->shares_starter ? "srun -N1 -w"
                         : options.ssh        ? options.ssh
                                              : "ssh",
                         host->name, own_path()));
}

static void host_closed(struct channel *channel)
{
    struct host *host = VB_CONTAINER(channel, struct host, channel);
    if (are_shutting_down)
        host->state = HOST_GONE;
    else if (host->state == HOST_STARTING)
        lose_unreached(host);
    else
        lose(host, vb_format("the connection to its host's agent closed. The host may have "
                             "crashed, or the agent was killed"));
}

void agents_fork_local(int fd_to_close)
{
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid < 0)
        quit(1, "cannot start a process: %s. Check the limit \"ulimit -u\".", strerror(errno));
    if (pid == 0) {
        close(ends[0]);
        if (fd_to_close >= 0)
            close(fd_to_close);
        setpgid(0, 0); // It must outlive a signal to all of mpirun's group.
        agent_run(ends[1], ends[1]);
    }
    close(ends[1]);
    struct host *host = hosts_add_local();
    host->channel = (struct channel){.received = dispatch_messages, .closed = host_closed};
    host->state = HOST_UP;
    host->starter = pid;
    channel_open(&host->channel, ends[0], ends[0]);
}

static void ping(struct host *host)
{
    struct vb_bytes message = vb_wire_begin(TO_PING);
    vb_wire_put(&message, vb_launch_timeout / PINGS_TO_MISS);
    channel_send(&host->channel, &message);
}

static void ping_hosts(void)
{
    EACH_HOST (host) {
        if (host->is_local || host->state == HOST_IDLE || host->state == HOST_GONE)
            continue;
        if (++host->missed_pings < PINGS_TO_MISS) {
            ping(host);
        } else if (host->state == HOST_STARTING) {
            lose_unreached(host);
        } else {
            lose(host, vb_format("its host has stopped answering. It may be down or cut off; if "
                                 "it is only slow, raise VERBATIM_LAUNCH_TIMEOUT from %g s",
                                 (double)vb_launch_timeout / VB_SECOND));
        }
    }
    loop_set_timer(&ping_timer, vb_launch_timeout / PINGS_TO_MISS);
}

void agents_start(void)
{
    struct host **list = NULL;
    int count = 0;
    EACH_HOST (host) {
        if (host->state != HOST_STARTING || host->starter)
            continue;
        list = vb_realloc(list, (size_t)count + 1, sizeof(struct host *));
        list[count++] = host;
        host->channel.received = dispatch_messages;
        host->channel.closed = host_closed;
        ping(host); // Its agent watches for silence from the first ping on.
    }
    if (count) {
        remote_start(list, count);
        if (!ping_timer.deadline)
            loop_set_timer(&ping_timer, vb_launch_timeout / PINGS_TO_MISS);
    }
    free(list);
}

void agents_reap(void)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        EACH_HOST (host) {
            if (host->starter != pid)
                continue;
            host->starter = 0;
            if (host->state == HOST_STARTING && !host->channel.is_open)
                lose_unreached(host);
        }
}

void agents_abandon_unreached(void)
{
    EACH_HOST (host) {
        if (host->state != HOST_STARTING)
            continue;
        if (host->starter && host->shares_starter)
            kill(host->starter, SIGTERM);
        lose_unreached(host);
    }
}

void agents_shut_down(void)
{
    are_shutting_down = true;
    struct vb_bytes message = vb_wire_begin(TO_QUIT);
    hosts_tell_all(&message);
}
