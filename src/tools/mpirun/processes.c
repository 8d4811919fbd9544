#include "tools/mpirun/processes.h"
#include "util/memory.h"
#include "util/sysfs.h"
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

pid_t process_parent(pid_t pid)
{
    char path[32], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *after_name = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    return after_name ? (pid_t)strtol(after_name + strlen(") S"), NULL, 10) : 0;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    while ((pid = process_parent(pid)) > 0)
        if (pid == ancestor)
            return true;
    return false;
}

ino_t process_pipe_at(pid_t pid, int fd)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

bool process_holds_pipe(pid_t pid, ino_t pipe)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    bool holds = false;
    DIR *fds = pipe ? opendir(path) : NULL;
    for (struct dirent *entry; fds && !holds && (entry = readdir(fds));)
        holds = *entry->d_name != '.' &&
                process_pipe_at(pid, (int)strtol(entry->d_name, NULL, 10)) == pipe;
    if (fds)
        closedir(fds);
    return holds;
}

bool processes_kill_children(void)
{
    bool killed = false;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_parent(pid) == getpid())
            killed |= kill(pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    return killed;
}

char *process_program(pid_t pid)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    return vb_format("%s", readlink(link, path, sizeof path - 1) > 0 ? path : "");
}

pid_t process_behind_shells(pid_t pid)
{
    char *path = process_program(pid);
    size_t length = strlen(path);
    bool is_shell = length > 2 && strcmp(path + length - 2, "sh") == 0;
    free(path);
    pid_t child = atoi(vb_sysfs_read("/proc/%d/task/%d/children", pid, pid).text);
    return is_shell && child ? process_behind_shells(child) : pid;
}
