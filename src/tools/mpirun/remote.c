#include "tools/mpirun/remote.h"
#include "boot/common.h"
#include "tools/mpirun/abi.h"
#include "tools/mpirun/connect_back.h"
#include "tools/mpirun/plan.h"
#include "tools/mpirun/scheduler.h"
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

bool remote_knows_launcher(const char *name)
{
    return starter_named(name) != STARTER_COUNT;
}

static enum starter_kind default_starter(void)
{
    const char *name = scheduler_launcher();
    return name && starter_is_installed(starter_named(name)) ? starter_named(name) : SSH;
}

void remote_choose_method(const char *launcher, const char *ssh, int fanout)
{
    enum starter_kind starter = launcher ? starter_named(launcher) : ssh ? SSH : default_starter();
    // A site may have set its scheduler up to start nothing, and a host may be outside the job.
    bool may_use_ssh = !launcher && starter != SSH && starter != SRUN;
    tree_method = (struct tree_method){.fanout = starters[starter].is_flat ? 0 : fanout,
                                       .timeout = vb_launch_timeout,
                                       .starter = starter,
                                       .may_use_ssh = may_use_ssh,
                                       .ssh = vb_format("%s", ssh ? ssh : ""),
                                       .ports = vb_setting_text(vb_setting_find("TCP_PORTS"))};
}

static void prepare_environment(enum starter_kind kind)
{
    if (kind == SRUN)
        scheduler_prepare_srun();
    else if (kind != SSH)
        scheduler_unset_gpus();
    if (starters[kind].calls_back && !starters[kind].key_variable)
        connect_back_export_key();
}

// In a session of its own, it neither gets the terminal's signals nor can ask for a password.
static pid_t run(enum starter_kind kind, char **argv, int stream_fd)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? 0 : pid;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    loop_restore_for_child();
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(stream_fd >= 0 ? stream_fd : null_fd, STDIN_FILENO);
    if (stream_fd >= 0)
        dup2(stream_fd, STDOUT_FILENO);
    if (tree_method.is_inner) // If it fails, mpirun tries the same, and then shows why not.
        dup2(null_fd, STDERR_FILENO);
    prepare_environment(kind);
    if (kind != SSH)
        argv[0] = starter_find(kind) ?: argv[0];
    execvp(argv[0], argv);
    quit(127, "cannot run %s: %s.", argv[0], strerror(errno));
}

// The one word that a remote shell sees; all else travels as data.
static char *shell_command(char **words)
{
    struct vb_bytes command = {0};
    vb_bytes_print(&command, "exec");
    for (; *words; words++) {
        vb_bytes_print(&command, " '");
        for (const char *next = *words; *next; next++)
            vb_bytes_append(&command, *next == '\'' ? "'\\''" : next, *next == '\'' ? 4 : 1);
        vb_bytes_print(&command, "'");
    }
    return (char *)vb_bytes_text(&command);
}

static const char *program_of(enum starter_kind kind)
{
    return kind == SSH && *tree_method.ssh ? tree_method.ssh : starters[kind].program;
}

// Returns 0 if the starter cannot run, or does not know the host.
static pid_t run_on_host(const struct branch *branch, char **agent, int stream_fd)
{
    enum starter_kind kind = branch->started_by;
    char *arguments = starter_arguments(kind, branch->name), *rest, **argv = NULL;
    if (!arguments)
        return 0;
    char *words = vb_format("%s %s %s", program_of(kind),
                            kind == SSH && !*tree_method.ssh ? "-x -T" : "", arguments);
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        append_text(&argv, word);
    char *command = starters[kind].runs_shell ? shell_command(agent) : NULL;
    for (char **word = command ? (char *[]){command, NULL} : agent; *word; word++)
        append_text(&argv, *word);
    pid_t pid = run(kind, argv, stream_fd);
    free(command);
    free(argv);
    free(words);
    free(arguments);
    return pid;
}

void remote_lose_unreached(struct branch *branch)
{
    enum starter_kind kind = branch->started_by;
    char *arguments = starter_arguments(kind, branch->name);
    if (arguments)
        branch_lose(branch, "no agent came up there. Check that \"%s %s %s --version\" works %s",
                    program_of(kind), arguments, own_path(),
                    kind == SSH ? "without a question or a password"
                                : "in this job, or use \"--launcher ssh\"");
    else
        branch_lose(branch,
                    "%s knows no such host in this job. Name it as the scheduler does, or use "
                    "\"--launcher ssh\"",
                    program_of(kind));
    free(arguments);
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

static void start_on_streams(struct branch *branch)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return branch_lose(branch, "mpirun is out of descriptors. Raise \"ulimit -Hn\"");
    branch->starter = run_on_host(branch, (char *[]){(char *)own_path(), "--agent", NULL}, ends[1]);
    close(ends[1]);
    branch->channel.received = await_greeting;
    channel_open(&branch->channel, ends[0], ends[0]);
}

static pid_t run_srun(struct branch **list, int count, char *port)
{
    struct vb_bytes nodes = {0};
    for (int index = 0; index < count; index++)
        vb_bytes_print(&nodes, "%s%s", index ? "," : "--nodelist=", list[index]->name);
    char number[16];
    snprintf(number, sizeof number, "%d", count);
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
    pid_t pid = run(SRUN, argv, -1);
    vb_bytes_free(&nodes);
    return pid;
}

static void start_calling_back(struct branch **list, int count)
{
    const struct starter *starter = &starters[tree_method.starter];
    if (tree_method.is_inner && *tree_method.ports) // An agent loads no settings.
        vb_setting_parse(vb_setting_find("TCP_PORTS"), tree_method.ports);
    int listening_port = connect_back_listen(count, starter->key_variable);
    if (!listening_port) { // A cause has no full stop.
        char *cause = vb_format("%.*s", (int)strlen(vb_failure()) - 1, vb_failure());
        for (int index = 0; index < count; index++)
            branch_lose(list[index], "mpirun cannot await a call from there: %s", cause);
        return free(cause);
    }
    char port[16], *own_name = (char *)(scheduler_host_name() ?: vb_host_name());
    snprintf(port, sizeof port, "%d", listening_port);
    pid_t srun = tree_method.starter == SRUN ? run_srun(list, count, port) : 0;
    for (int index = 0; index < count; index++) {
        char *agent[] = {(char *)own_path(),       "--agent", port, own_name, list[index]->name,
                         (char *)starter->program, NULL};
        list[index]->starter =
            tree_method.starter == SRUN ? srun : run_on_host(list[index], agent, -1);
    }
}

void remote_start(struct branch **list, int count)
{
    for (int index = 0; index < count; index++)
        list[index]->started_by = tree_method.starter;
    if (starters[tree_method.starter].calls_back)
        start_calling_back(list, count);
    else
        for (int index = 0; index < count; index++)
            start_on_streams(list[index]);
}

void remote_start_again_by_ssh(struct branch *branch)
{
    branch->started_by = SSH;
    connect_back_stop_if_all_came();
    start_on_streams(branch);
}

// The arguments are a port, the host that has it, this host and the starter. srun's agents all get
// the same, so they have only the port.
static int call_back(char **arguments)
{
    if (!arguments[1])
        return connect_back(getenv("SLURM_LAUNCH_NODE_IPADDR"), arguments[0],
                            getenv("SLURMD_NODENAME"), NULL);
    enum starter_kind kind =
        arguments[2] && arguments[3] ? starter_named(arguments[3]) : STARTER_COUNT;
    if (kind == STARTER_COUNT)
        quit(2, "--agent is for mpirun's own use.");
    if (kind == FLUX_EXEC) // The parent is this host's broker.
        scheduler_take_gpus_from_parent();
    return connect_back(arguments[1], arguments[0], arguments[2], starters[kind].key_variable);
}

void remote_greet(char **arguments, int *read_fd, int *write_fd)
{
    *read_fd = *arguments ? call_back(arguments) : STDIN_FILENO;
    *write_fd = *arguments ? *read_fd : STDOUT_FILENO;
    if (!*arguments)
        dprintf(STDOUT_FILENO, "\n" GREETING " %d \n", VB_MPIRUN_VERSION);
}
