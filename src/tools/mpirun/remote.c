#include "tools/mpirun/remote.h"
#include "boot/common.h"
#include "tools/mpirun/abi.h"
#include "tools/mpirun/connect_back.h"
#include "tools/mpirun/plan.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct tree_method tree_method;

static bool is_srun(const char *name)
{
    return strcasecmp(name, "srun") == 0 || strcasecmp(name, "slurm") == 0;
}

bool remote_knows_launcher(const char *name)
{
    return is_srun(name) || strcasecmp(name, "ssh") == 0 || strcasecmp(name, "rsh") == 0;
}

void remote_choose_method(const char *launcher, const char *ssh, int fanout)
{
    tree_method = (struct tree_method){.fanout = fanout,
                                       .timeout = vb_launch_timeout,
                                       .uses_srun = launcher ? is_srun(launcher)
                                                             : getenv("SLURM_JOB_ID") && !ssh,
                                       .ssh = vb_format("%s", ssh ? ssh : ""),
                                       .ports = vb_setting_text(vb_setting_find("TCP_PORTS"))};
}

// In a session of its own, it neither gets the terminal's signals nor can ask for a password.
static pid_t run(char **argv, int stream_fd, void (*prepare)(void))
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? 0 : pid;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    loop_restore_for_child();
    if (stream_fd >= 0) {
        dup2(stream_fd, STDIN_FILENO);
        dup2(stream_fd, STDOUT_FILENO);
    }
    if (tree_method.is_inner) // If it fails, mpirun tries the same, and then shows why not.
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    if (prepare)
        prepare();
    execvp(argv[0], argv);
    quit(127, "cannot run %s: %s.", argv[0], strerror(errno));
}

// The one word that the remote shell sees; all else travels as data.
static char *agent_command(void)
{
    struct vb_bytes command = {0};
    vb_bytes_print(&command, "exec '");
    for (const char *next = own_path(); *next; next++)
        vb_bytes_append(&command, *next == '\'' ? "'\\''" : next, *next == '\'' ? 4 : 1);
    vb_bytes_print(&command, "' --agent");
    return (char *)vb_bytes_text(&command);
}

// The line's length with its newline, or 0 if it is not all there.
static size_t first_line(struct vb_bytes *input)
{
    const char *front = vb_bytes_front(input);
    const char *end = front ? memchr(front, '\n', vb_bytes_size(input)) : NULL;
    return end ? (size_t)(end + 1 - front) : 0;
}

static bool is_greeting(const char *line)
{
    char expected[64];
    size_t length = (size_t)snprintf(expected, sizeof expected, GREETING " %d ", VB_MPIRUN_VERSION);
    return strncmp(line, expected, length) == 0;
}

// A login script may print before the agent starts.
static void await_greeting(struct channel *channel)
{
    struct branch *branch = VB_CONTAINER(channel, struct branch, channel);
    for (size_t length; (length = first_line(&channel->input));) {
        const char *line = vb_bytes_text(&channel->input);
        bool has_greeted = is_greeting(line);
        if (!has_greeted && strncmp(line, GREETING, strlen(GREETING)) == 0)
            return branch_lose(branch, "its host has another version of Verbatim");
        vb_bytes_consume(&channel->input, length);
        if (has_greeted)
            return branch_come_up(branch);
    }
}

static void start_by_ssh(struct branch *branch)
{
    char *words = vb_format("%s", *tree_method.ssh ? tree_method.ssh : "ssh -x -T"), *rest,
         **argv = NULL;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        append_text(&argv, word);
    char *command = agent_command();
    append_text(&argv, branch->name);
    append_text(&argv, command);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        branch->starter = run(argv, ends[1], NULL);
        close(ends[1]);
        branch->channel.received = await_greeting;
        channel_open(&branch->channel, ends[0], ends[0]);
    } else {
        branch_lose(branch, "mpirun is out of descriptors. Raise \"ulimit -Hn\"");
    }
    free(command);
    free(argv);
    free(words);
}

// srun takes defaults from the allocation's variables, which describe ranks and not agents.
static void prepare_srun(void)
{
    static const char *const variables[] = {
        "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK",     "SLURM_TRES_PER_TASK",
        "SLURM_DISTRIBUTION",  "SLURM_HOSTFILE",         "SLURM_EXCLUSIVE",
        "SLURM_EXACT",         "SLURM_NTASKS_PER_CORE",  "SLURM_CPU_BIND",
        "SLURM_HINT",          "SLURM_NTASKS_PER_SOCKET"};
    for (size_t index = 0; index < VB_LENGTH(variables); index++)
        unsetenv(variables[index]);
    connect_back_export_key();
}

static void start_by_srun(struct branch **list, int count)
{
    if (tree_method.is_inner && *tree_method.ports) // An agent loads no settings.
        vb_setting_parse(vb_setting_find("TCP_PORTS"), tree_method.ports);
    int listening_port = connect_back_listen(count);
    // A cause has no full stop.
    char *cause = listening_port ? vb_format("mpirun could not start srun")
                                 : vb_format("mpirun has no port for it: %.*s",
                                             (int)strlen(vb_failure()) - 1, vb_failure());
    struct vb_bytes nodes = {0};
    for (int index = 0; index < count; index++)
        vb_bytes_print(&nodes, "%s%s", index ? "," : "--nodelist=", list[index]->name);
    char number[16], port[16];
    snprintf(number, sizeof number, "%d", count);
    snprintf(port, sizeof port, "%d", listening_port);
    char *argv[] = {"srun",
                    "--nodes",
                    number,
                    "--ntasks",
                    number,
                    "--ntasks-per-node=1",
                    (char *)vb_bytes_text(&nodes),
                    "--overlap",
                    "--whole",
                    "--mpi=none",
                    "--cpu-bind=none",
                    "--input=none",
                    "--export=ALL",
                    "--kill-on-bad-exit=0",
                    "--no-kill",
                    "--wait=0",
                    "--quiet",
                    (char *)own_path(),
                    "--agent",
                    port,
                    NULL};
    pid_t srun = listening_port ? run(argv, -1, prepare_srun) : 0;
    vb_bytes_free(&nodes);
    for (int index = 0; index < count; index++) {
        list[index]->starter = srun;
        list[index]->shares_starter = true;
        if (!srun)
            branch_lose(list[index], "%s", cause);
    }
    free(cause);
}

void remote_start(struct branch **list, int count)
{
    if (tree_method.uses_srun)
        start_by_srun(list, count);
    else
        for (int index = 0; index < count; index++)
            start_by_ssh(list[index]);
}

void remote_greet(const char *port, int *read_fd, int *write_fd)
{
    *read_fd = port ? connect_back(port) : STDIN_FILENO;
    *write_fd = port ? *read_fd : STDOUT_FILENO;
    if (!port)
        dprintf(STDOUT_FILENO, "\n" GREETING " %d \n", VB_MPIRUN_VERSION);
}
