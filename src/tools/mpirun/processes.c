#include "tools/mpirun/processes.h"
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t parent_of(pid_t pid)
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
    while ((pid = parent_of(pid)) > 0)
        if (pid == ancestor)
            return true;
    return false;
}

bool processes_kill_children(void)
{
    bool killed = false;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == getpid())
            killed |= kill(pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    return killed;
}
