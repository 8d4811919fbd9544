#include "util/thread.h"
#include "util/diagnostic.h"
#include <signal.h>
#include <string.h>

_Atomic unsigned vb_locking_threads;

sigset_t vb_block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

bool vb_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
    sigset_t before = vb_block_signals();
    int error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return vb_fail(false, "cannot start the thread %s: %s. Check the limit \"ulimit -u\".",
                       name, strerror(error));
    pthread_setname_np(*thread, name);
    return true;
}
