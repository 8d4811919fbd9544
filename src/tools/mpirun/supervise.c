// Which hosts get agents, and what becomes of those that the tree loses or cannot reach.
#include "boot/common.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/controller.h"
#include "tools/mpirun/tree.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// So that hosts which were missed at about the same time share an srun.
#define TIME_TO_RETRY (200 * VB_MILLISECOND)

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
    // An inner host takes those beneath it along when it fails.
    bool is_flat =
        options.fault_tolerant && vb_setting_find("LAUNCH_FANOUT")->origin == VB_BUILT_IN;
    remote_choose_method(options.launcher, options.ssh, is_flat ? 0 : (int)vb_launch_fanout);
    tree_adopt_local(hosts_add_local()->name, pid, ends[0]);
}

static void start_wanted_hosts(void)
{
    struct tree_host *list = vb_alloc_zeroed((size_t)host_count, sizeof *list);
    int count = 0;
    for (int number = 0; number < host_count; number++) {
        if (hosts[number]->state != HOST_WANTED)
            continue;
        hosts[number]->state = HOST_IN_TREE;
        if (jobs_are_ending())
            failure_of_host(hosts[number], "the job has ended");
        else
            list[count++] = (struct tree_host){number, hosts[number]->name};
    }
    tree_grow(list, count);
    for (int index = 0; index < count; index++) {
        if (!hosts[list[index].number]->is_surveyed)
            continue;
        struct vb_bytes message = branches_begin(TO_SURVEY, list[index].number);
        branches_send(&message);
    }
    free(list);
}

void agents_start(void)
{
    start_wanted_hosts();
    for (int number = 0; number < job_count; number++) {
        struct job *job = jobs[number];
        if (job->running &&
            branches_start_job(number, &job->host_map, job->size, vb_bytes_reader(&job->plan)) &&
            (job->is_ending || jobs_are_ending()))
            branches_tell_number(TO_END, number);
    }
}

static void retry(struct host *host)
{
    static struct timer timer = {.expire = agents_start};
    host->state = HOST_WANTED;
    if (!timer.deadline)
        loop_set_timer(&timer, TIME_TO_RETRY);
}

void agents_take_loss(const struct branch *branch, struct vb_reader *message)
{
    bool had_come_up = vb_wire_get(message);
    const char *cause = vb_wire_get_text(message);
    struct host *first = hosts[vb_wire_get_below(message, host_count)];
    if (message->bad)
        return;
    if (had_come_up || first->number == branch->hosts[0]) {
        failure_of_host(first, cause);
    } else { // Many sites let no compute node log in to another.
        tree_method.fanout = 0;
        first->was_missed = true;
        retry(first);
    }
    char *further = vb_format("mpirun reached its host through %s, and has lost that one (%s)",
                              first->name, cause);
    while (vb_wire_has_more(message)) {
        struct host *host = hosts[vb_wire_get_below(message, host_count)];
        if (had_come_up)
            failure_of_host(host, further);
        else if (!message->bad)
            retry(host);
    }
    free(further);
}

void agents_note_answer(const struct branch *branch)
{
    static bool has_said;
    if (has_said || branch->state != BRANCH_UP || !hosts[branch->hosts[0]]->was_missed)
        return;
    has_said = true;
    say("another host of the job could not start an agent on %s, so mpirun has done that itself. "
        "To skip such tries, set VERBATIM_LAUNCH_FANOUT=0.",
        branch->name);
}

void agents_shut_down(void)
{
    tree_expect_end();
    struct vb_bytes message = branches_begin(TO_QUIT, EVERY);
    branches_send(&message);
}
