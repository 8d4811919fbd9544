#include "tools/mpirun/tree.h"
#include "tools/mpirun/controller.h"
#include "tools/mpirun/mpir.h"
#include "util/clock.h"
#include "util/memory.h"
#include <limits.h>
#include <signal.h>

static void ping_branches(void);

static struct timer ping_timer = {.expire = ping_branches};
static bool expects_end;

// Past what is unsent: an agent watches for silence from its first ping on.
static void ping(struct branch *branch)
{
    struct vb_bytes message = branches_begin(TO_PING, branch->hosts[0]);
    vb_wire_put(&message, mpir_is_debugged() ? 0 : tree_method.timeout / PINGS_TO_MISS);
    channel_send(&branch->channel, &message);
}

static void try_ssh(void)
{
    static bool has_said;
    EACH_BRANCH (branch) {
        if (!branch->awaits_ssh || branch->state != BRANCH_STARTING)
            continue;
        if (!has_said)
            say("%s did not start an agent on %s, so mpirun tries ssh, whose processes the "
                "scheduler does not track. To skip such tries, use \"--launcher ssh\".",
                starters[branch->started_by].program, branch->name);
        has_said = true;
        branch->awaits_ssh = false;
        branch->missed_pings = 0;
        channel_close(&branch->channel);
        branch->channel = (struct channel){.closed = branch->channel.closed};
        ping(branch);
        remote_start_again_by_ssh(branch);
    }
}

static void handle_failed_start(struct branch *branch)
{
    static struct timer timer = {.expire = try_ssh}; // A channel cannot open while it closes.
    if (!tree_method.may_use_ssh || branch->started_by == SSH)
        return remote_lose_unreached(branch);
    if (branch->starter)
        kill(branch->starter, SIGTERM);
    branch->starter = 0;
    branch->awaits_ssh = true;
    if (!timer.deadline)
        loop_set_timer(&timer, 1);
}

static void handle_close(struct channel *channel)
{
    struct branch *branch = VB_CONTAINER(channel, struct branch, channel);
    if (expects_end)
        branch->state = BRANCH_GONE;
    else if (branch->state == BRANCH_STARTING)
        handle_failed_start(branch);
    else
        branch_lose(branch, "the connection to its host's agent closed. The host may have "
                            "crashed, or the agent was killed");
}

void tree_adopt_local(const char *name, pid_t pid, int fd)
{
    struct branch *branch = branch_new(LOCAL_HOST, name);
    branch->starter = pid;
    branch->channel.closed = handle_close;
    channel_open(&branch->channel, fd, fd);
    branch_come_up(branch);
}

static bool is_remote_and_alive(const struct branch *branch)
{
    return branch->hosts[0] != LOCAL_HOST && branch->state != BRANCH_GONE;
}

static void ping_branches(void)
{
    EACH_BRANCH (branch) {
        if (!is_remote_and_alive(branch))
            continue;
        bool is_starting = branch->state == BRANCH_STARTING;
        // An agent gives up sooner, since mpirun then tries for itself.
        int limit = is_starting && tree_method.is_inner ? PINGS_TO_MISS / 2 : PINGS_TO_MISS;
        if (++branch->missed_pings < limit)
            ping(branch);
        else if (is_starting)
            remote_lose_unreached(branch);
        else
            branch_lose(branch,
                        "its host has stopped answering. It may be down or cut off; if it is only "
                        "slow, raise VERBATIM_LAUNCH_TIMEOUT from %g s",
                        (double)tree_method.timeout / VB_SECOND);
    }
    loop_set_timer(&ping_timer, tree_method.timeout / PINGS_TO_MISS);
}

static void delegate(struct branch *branch, const struct tree_host *hosts, int count)
{
    struct vb_bytes message = branches_begin(TO_GROW, branch->hosts[0]);
    vb_wire_put(&message, tree_method.fanout);
    vb_wire_put(&message, tree_method.timeout);
    vb_wire_put(&message, tree_method.starter);
    vb_wire_put_text(&message, tree_method.ssh);
    vb_wire_put_text(&message, tree_method.ports);
    for (int index = 0; index < count; index++) {
        branch_add_host(branch, hosts[index].number);
        vb_wire_put(&message, hosts[index].number);
        vb_wire_put_text(&message, hosts[index].name);
    }
    branch_send(branch, &message);
}

static void add_branches(int branch_count, const struct tree_host *hosts, int count)
{
    struct branch **added = vb_alloc_zeroed((size_t)branch_count, sizeof(struct branch *));
    for (int index = 0; index < branch_count; index++) {
        int share = count / branch_count + (index < count % branch_count);
        added[index] = branch_new(hosts->number, hosts->name);
        added[index]->channel.closed = handle_close;
        ping(added[index]);
        if (share > 1)
            delegate(added[index], hosts + 1, share - 1);
        hosts += share;
    }
    remote_start(added, branch_count);
    for (int index = 0; index < branch_count; index++)
        if (added[index]->state == BRANCH_STARTING && !added[index]->starter)
            handle_failed_start(added[index]);
    free(added);
    if (!ping_timer.deadline)
        loop_set_timer(&ping_timer, tree_method.timeout / PINGS_TO_MISS);
}

void tree_grow(const struct tree_host *hosts, int count)
{
    int room = tree_method.fanout ? tree_method.fanout : INT_MAX;
    struct branch *smallest = NULL;
    EACH_BRANCH (branch) {
        if (!is_remote_and_alive(branch))
            continue;
        room--;
        if (!smallest || branch->host_count < smallest->host_count)
            smallest = branch;
    }
    if (count && room > 0)
        add_branches((int)vb_min(room, count), hosts, count);
    else if (count && smallest)
        delegate(smallest, hosts, count);
}

void tree_grow_as_told(struct vb_reader *message)
{
    free(tree_method.ssh);
    free(tree_method.ports);
    tree_method.is_inner = true;
    tree_method.fanout = vb_wire_get_below(message, INT_MAX);
    tree_method.timeout = vb_wire_get(message);
    tree_method.starter = vb_wire_get_below(message, STARTER_COUNT);
    tree_method.may_use_ssh = false;
    tree_method.ssh = vb_format("%s", vb_wire_get_text(message));
    tree_method.ports = vb_format("%s", vb_wire_get_text(message));
    struct tree_host *hosts = NULL;
    int count = 0;
    for (; vb_wire_has_more(message); count++) {
        hosts = vb_realloc(hosts, (size_t)count + 1, sizeof *hosts);
        hosts[count].number = vb_wire_get_below(message, INT_MAX);
        hosts[count].name = vb_wire_get_text(message);
    }
    if (!message->bad)
        tree_grow(hosts, count);
    free(hosts);
}

void tree_note_exit(pid_t pid)
{
    EACH_BRANCH (branch) {
        if (branch->starter != pid)
            continue;
        branch->starter = 0;
        if (branch->state == BRANCH_STARTING && !branch->channel.is_open)
            handle_failed_start(branch);
    }
}

void tree_abandon_unreached(void)
{
    EACH_BRANCH (branch) {
        if (branch->state != BRANCH_STARTING)
            continue;
        if (branch->starter && branch->started_by == SRUN)
            kill(branch->starter, SIGTERM);
        remote_lose_unreached(branch);
    }
}

void tree_expect_end(void)
{
    expects_end = true;
}

bool tree_has_agents(void)
{
    EACH_BRANCH (branch)
        if (branch->channel.is_open || branch->starter)
            return true;
    return false;
}
