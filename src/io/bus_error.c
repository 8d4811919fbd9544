#include "io/bus_error.h"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

struct catcher {
    char *memory;
    size_t bytes;
    volatile bool has_caught;
};

static _Thread_local struct catcher *volatile catcher;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int catchers;
static struct sigaction programs_action;

// The work then runs to its end in private memory. A jump out of the handler would lose the
// thread's floating-point modes.
static bool catches(const void *address)
{
    return catcher && (uintptr_t)address - (uintptr_t)catcher->memory < catcher->bytes &&
           (catcher->has_caught =
                mmap(catcher->memory, catcher->bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED);
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
    struct sigaction theirs = programs_action;
    if ((is_fault && catches(info->si_addr)) || (!is_fault && theirs.sa_handler == SIG_IGN))
        return;
    if (theirs.sa_handler == SIG_DFL || theirs.sa_handler == SIG_IGN ||
        (theirs.sa_flags & SA_RESETHAND)) {
        sigaction(number, &theirs, NULL);
        if (!is_fault) // A fault comes again by itself.
            raise(number);
    } else if (theirs.sa_flags & SA_SIGINFO) {
        theirs.sa_sigaction(number, info, context);
    } else {
        theirs.sa_handler(number);
    }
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

bool vb_catch_bus_error(char *memory, int64_t bytes, void (*work)(void *), void *argument)
{
    struct catcher ours = {.memory = memory, .bytes = bytes};
    sigset_t bus, before;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    catcher = &ours;
    install();
    pthread_sigmask(SIG_UNBLOCK, &bus, &before); // A fault kills a thread that blocks its signal.
    work(argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    uninstall();
    catcher = NULL;
    return !ours.has_caught;
}
