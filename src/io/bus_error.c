#include "io/bus_error.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

struct catcher {
    uintptr_t start, bytes;
    sigjmp_buf escape;
};

static _Thread_local struct catcher *volatile catcher;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int catchers;
static struct sigaction programs_action;

static void on_bus_error(int number, siginfo_t *info, VB_UNUSED void *context)
{
    bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
    if (is_fault && catcher && (uintptr_t)info->si_addr - catcher->start < catcher->bytes)
        siglongjmp(catcher->escape, 1);
    sigaction(number, &programs_action, NULL);
    if (!is_fault) // A fault comes again by itself.
        raise(number);
}

// Another thread may set an action at any time, so each of these looks at what is there.
static void install(void)
{
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                     now;
    pthread_mutex_lock(&mutex);
    catchers++;
    if (sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction != on_bus_error) {
        programs_action = now;
        sigaction(SIGBUS, &ours, NULL);
    }
    pthread_mutex_unlock(&mutex);
}

static void uninstall(void)
{
    struct sigaction now;
    pthread_mutex_lock(&mutex);
    if (--catchers == 0 && sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction == on_bus_error)
        sigaction(SIGBUS, &programs_action, NULL);
    pthread_mutex_unlock(&mutex);
}

static bool completes(void (*work)(void *), void *argument)
{
    if (sigsetjmp(catcher->escape, false))
        return false;
    work(argument);
    return true;
}

bool vb_catch_bus_error(const char *memory, int64_t bytes, void (*work)(void *), void *argument)
{
    struct catcher ours = {.start = (uintptr_t)memory, .bytes = bytes};
    sigset_t bus, before;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    catcher = &ours;
    install();
    pthread_sigmask(SIG_UNBLOCK, &bus, &before); // A fault kills a thread that blocks its signal.
    bool completed = completes(work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    uninstall();
    catcher = NULL;
    return completed;
}
