// proc(5) describes the files.
#include "checker/idle_threads.h"
#include "boot/common.h"
#include "boot/wire.h"
#include "util/map.h"
#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static struct vb_map earlier_threads, launchers_threads;

static const char *read_of(pid_t thread, const char *name, struct vb_bytes *contents)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    vb_bytes_free(contents);
    while (fd >= 0 && vb_bytes_read(contents, fd) > 0)
        continue;
    if (fd >= 0)
        close(fd);
    return vb_bytes_text(contents);
}

static pid_t next_thread(DIR *tasks)
{
    pid_t thread = 0;
    for (struct dirent *entry; !thread && tasks && (entry = readdir(tasks));)
        thread = (pid_t)strtol(entry->d_name, NULL, 10);
    return thread;
}

void vb_idle_threads_prepare(void)
{
    DIR *tasks = opendir("/proc/self/task");
    for (pid_t thread; (thread = next_thread(tasks));)
        vb_map_put(&earlier_threads, vb_key((uint64_t)thread), &earlier_threads);
    if (tasks)
        closedir(tasks);
}

// A launcher's library starts its threads from ours, which blocks all signals meanwhile.
void vb_idle_threads_start(void)
{
    struct vb_bytes text = {0};
    DIR *tasks = opendir("/proc/self/task");
    for (pid_t thread; (thread = next_thread(tasks));) {
        const char *mask = strstr(read_of(thread, "status", &text), "\nSigBlk:");
        if (mask && !vb_map_get(&earlier_threads, vb_key((uint64_t)thread)) &&
            (strtoull(strchr(mask, ':') + 1, NULL, 16) >> (SIGSEGV - 1) & 1))
            vb_map_put(&launchers_threads, vb_key((uint64_t)thread), &launchers_threads);
    }
    vb_bytes_free(&text);
    if (tasks)
        closedir(tasks);
}

// A signal's handler may post a semaphore.
static bool expects_signal(struct vb_bytes *text)
{
    struct itimerval alarm;
    return getitimer(ITIMER_REAL, &alarm) != 0 || timerisset(&alarm.it_value) ||
           *read_of(getpid(), "../../timers", text);
}

// A futex that other processes could wake counts only if it is a join's, whose value is a thread.
static bool sleeps_until_woken(pid_t thread, struct vb_bytes *text)
{
    char *next = (char *)read_of(thread, "syscall", text);
    unsigned long long fields[5]; // The call's number, address, operation, value and timeout.
    for (size_t at = 0; at < VB_LENGTH(fields); at++)
        fields[at] = strtoull(next, &next, 0);
    int operation = (int)fields[2], command = operation & FUTEX_CMD_MASK;
    return fields[0] == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           !fields[4] &&
           ((operation & FUTEX_PRIVATE_FLAG) ||
            (fields[3] && tgkill(getpid(), (pid_t)fields[3], 0) == 0));
}

bool vb_threads_are_idle(const pid_t *waiting, int count, uint64_t *digest)
{
    struct vb_bytes text = {0};
    DIR *tasks = opendir("/proc/self/task");
    bool are_idle = tasks;
    for (pid_t thread; are_idle && (thread = next_thread(tasks));) {
        bool is_waiting = false;
        for (int at = 0; at < count; at++)
            is_waiting |= waiting[at] == thread;
        if (is_waiting || vb_map_get(&launchers_threads, vb_key((uint64_t)thread)) ||
            strncmp(read_of(thread, "comm", &text), "verbatim-", strlen("verbatim-")) == 0)
            continue;
        are_idle = sleeps_until_woken(thread, &text) && !expects_signal(&text);
        const char *switches =
            strstr(read_of(thread, "status", &text), "\nvoluntary_ctxt_switches");
        *digest += vb_hash_text(switches ?: "");
    }
    vb_bytes_free(&text);
    if (tasks)
        closedir(tasks);
    return are_idle;
}
