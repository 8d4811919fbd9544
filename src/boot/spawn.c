#include "boot/spawn.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/diagnostic.h"
#include "util/installation.h"
#include "util/memory.h"
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t own_mpirun, its_parent;

const char *vb_boot_parent_port(void)
{
    return vb_boot.parent_port;
}

// The one installed with this library; else it is left to PATH.
static char *find_mpirun(void)
{
    char *prefix = vb_installation_prefix(), *info = vb_format("%s/bin/verbatim-info", prefix);
    char *path = access(info, X_OK) == 0 ? vb_format("%s/bin/mpirun", prefix) : vb_format("mpirun");
    free(prefix);
    free(info);
    return path;
}

static int run_mpirun(char *path, int channel)
{
    char *arguments[] = {path, "--serve-parent", "3", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, 3);
    int error = posix_spawnp(&own_mpirun, path, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool start_own_mpirun(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return vb_fail(false, "cannot make a socket for mpirun: %s.", strerror(errno));
    char *path = find_mpirun();
    int error = run_mpirun(path, ends[1]);
    close(ends[1]);
    if (error) {
        vb_failure_set("cannot run %s to start the processes: %s.", path, strerror(error));
        close(ends[0]);
    } else {
        its_parent = getpid();
        vb_mpirun_adopt(ends[0]);
        vb_boot_begin_use();
    }
    free(path);
    return !error;
}

// The children may outlive their parent's work, but a shell or a scheduler waits for us alone.
__attribute__((destructor)) static void await_own_mpirun(void)
{
    if (its_parent != getpid() || !vb_mpirun_is_open())
        return;
    vb_mpirun_hang_up();
    int status = 0;
    while (waitpid(own_mpirun, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!vb_boot.is_in_use && WIFEXITED(status) && WEXITSTATUS(status)) { // A child failed.
        fflush(NULL);
        _exit(WEXITSTATUS(status));
    }
}

static void put_command(struct vb_bytes *message, const struct vb_spawn_command *command)
{
    vb_wire_put(message, command->count);
    vb_wire_put_text(message, command->program);
    vb_wire_put_texts(message, command->arguments);
    vb_wire_put_text(message, command->wdir);
    vb_wire_put_text(message, command->path);
    vb_wire_put_text(message, command->host);
    vb_wire_put_text(message, command->hostfile);
}

bool vb_boot_spawn(const struct vb_spawn_command *commands, int command_count, const char *port,
                   bool only_here, uint64_t *job)
{
    *job = 0;
    if (only_here && vb_launcher && !vb_boot.host_map) // It may count hosts otherwise than mpirun.
        return true;
    if (!vb_mpirun_is_open() && !start_own_mpirun())
        return false;
    static int64_t ticket;
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_SPAWN);
    vb_wire_put(&message, ++ticket);
    vb_wire_put(&message, only_here);
    vb_wire_put_text(&message, port);
    char *directory = get_current_dir_name();
    vb_wire_put_text(&message, directory);
    free(directory);
    vb_wire_put(&message, command_count);
    for (int index = 0; index < command_count; index++)
        put_command(&message, &commands[index]);
    return vb_mpirun_spawn(&message, ticket, job);
}
