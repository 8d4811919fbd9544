// Counts the system calls that one thread makes between system_calls_start and system_calls_stop,
// but for the verbs device's own. From the first start on, each call of that thread and of its
// later children waits for a counting thread, and is slow. Sanitizers make calls too: say
// sanitize=no.
#pragma once

#include "support/check.h"
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#define CHECK_NO_SYSTEM_CALLS()                                                                    \
    CHECKF(system_calls_stop() == 0, "%d system calls were made, the last of number %d",           \
           system_calls.count, system_calls.last)

static struct {
    atomic_int listener, count, last;
    atomic_bool is_counting;
    pid_t thread;
    const volatile bool *is_in_strict_device;
} system_calls;

static inline bool is_verbs_descriptor(int fd)
{
    char path[32], target[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "/dev/infiniband/");
}

static inline bool is_left_out(const struct seccomp_data *call)
{
    // A machine with a good clock source makes no call for it.
    if (call->nr == SYS_clock_gettime)
        return call->args[0] == CLOCK_MONOTONIC;
    if (system_calls.is_in_strict_device)
        return *system_calls.is_in_strict_device;
    return (call->nr == SYS_write || call->nr == SYS_ioctl) && is_verbs_descriptor(call->args[0]);
}

static inline void *count_system_calls(void *unused)
{
    while (!system_calls.listener)
        sched_yield();
    while (true) {
        struct seccomp_notif call = {0};
        if (ioctl(system_calls.listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
            continue;
        if (system_calls.is_counting && (pid_t)call.pid == system_calls.thread &&
            !is_left_out(&call.data)) {
            system_calls.count++;
            system_calls.last = call.data.nr;
        }
        struct seccomp_notif_resp go = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(system_calls.listener, SECCOMP_IOCTL_NOTIF_SEND, &go);
    }
    return unused;
}

// The counting thread is made first, and so is free of the filter.
static inline void watch_system_calls(void)
{
    pthread_t counter;
    system_calls.thread = gettid();
    system_calls.is_in_strict_device = dlsym(RTLD_DEFAULT, "strict_device_is_entered");
    CHECK_EQ(pthread_create(&counter, NULL, count_system_calls, NULL), 0);
    struct sock_fprog filter = {
        1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (listener < 0)
        test_skip("this kernel lets no thread watch another's system calls");
    system_calls.listener = (int)listener;
}

static inline void system_calls_start(void)
{
    if (!system_calls.listener)
        watch_system_calls();
    system_calls.count = 0;
    system_calls.is_counting = true;
}

static inline int system_calls_stop(void)
{
    system_calls.is_counting = false;
    return system_calls.count;
}
