// Each action of the program's gets a handler of its own in front of it, so that one which the
// program saves and puts back still means the same.
#include "mpit/sigterm.h"
#include "util/clock.h"
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <ucontext.h>
#include <unistd.h>

#define DELAY (200 * VB_MICROSECOND)
#define MOST_DELAYS 250

typedef void handler(int number, siginfo_t *info, void *context);

static struct vb_sigterm_events events;
static pid_t owner;
static timer_t timer;
static bool has_timer;
static _Atomic bool is_on, is_delayed;

static void send_again(int64_t after, int64_t interval)
{
    if (has_timer)
        timer_settime(timer, 0, &(struct itimerspec){vb_timespec(interval), vb_timespec(after)},
                      NULL);
}

void vb_sigterm_repeat(int64_t interval)
{
    send_again(interval, interval);
}

bool vb_sigterm_was_delayed(void)
{
    return is_delayed && atomic_exchange(&is_delayed, false);
}

void vb_sigterm_die(void)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGTERM);
    signal(SIGTERM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(SIGTERM);
    _exit(128 + SIGTERM); // The first process of a namespace survives that.
}

static bool has_interrupted_system_call(VB_UNUSED const ucontext_t *context)
{
#if defined(__x86_64__)
    return context->uc_mcontext.gregs[REG_RAX] == -EINTR;
#elif defined(__aarch64__)
    return (int64_t)context->uc_mcontext.regs[0] == -EINTR;
#else
    return false;
#endif
}

static struct sigaction current_action(void)
{
    struct sigaction action;
    sigaction(SIGTERM, NULL, &action);
    return action;
}

// A handler that passes the signal on to the one before it would have skipped the default.
static void on_fatal(VB_UNUSED int number, siginfo_t *info, void *context)
{
    int error = errno;
    struct sigaction action = current_action();
    if (action.sa_sigaction != on_fatal)
        return;
    if (getpid() != owner || !is_on)
        vb_sigterm_die();
    events.fatal(
        (action.sa_flags & SA_SIGINFO) &&
        (((info->si_code == SI_USER || info->si_code == SI_TKILL) && info->si_pid == owner) ||
         has_interrupted_system_call(context)));
    errno = error;
}

static const struct sigaction fatal_action = {.sa_sigaction = on_fatal,
                                              .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};

static void pass_on(const struct sigaction *theirs, handler *ours, siginfo_t *info, void *context)
{
    static siginfo_t first_info;
    static _Atomic int delays;
    int error = errno;
    struct sigaction action = current_action();
    bool is_first = action.sa_sigaction == ours, is_watched = is_on && getpid() == owner;
    bool may_wait = is_first && (action.sa_flags & SA_SIGINFO) && is_watched && has_timer;
    if (is_watched && !events.handled() && may_wait && delays < MOST_DELAYS) {
        if (delays++ == 0)
            first_info = *info;
        is_delayed = true;
        send_again(DELAY, 0);
        errno = error;
        return;
    }
    if (may_wait && atomic_exchange(&delays, 0)) {
        send_again(0, 0);
        info = &first_info;
    }
    if (is_first && (theirs->sa_flags & SA_RESETHAND))
        sigaction(SIGTERM, &fatal_action, NULL);
    errno = error;
    if (theirs->sa_flags & SA_SIGINFO)
        theirs->sa_sigaction(SIGTERM, info, context);
    else
        theirs->sa_handler(SIGTERM);
    // It may have raised the signal again, to die of it as it returns.
    if (is_watched && current_action().sa_handler == SIG_DFL)
        sigaction(SIGTERM, &fatal_action, NULL);
}

#define EACH_SLOT(X) X(0) X(1) X(2) X(3)
#define DEFINE(slot)                                                                               \
    static void before_##slot(VB_UNUSED int number, siginfo_t *info, void *context)                \
    {                                                                                              \
        pass_on(&programs_actions[slot], before_##slot, info, context);                            \
    }
#define NAME(slot) before_##slot,

static struct sigaction programs_actions[4];
static size_t slots_used;
EACH_SLOT(DEFINE)
static handler *const in_front[VB_LENGTH(programs_actions)] = {EACH_SLOT(NAME)};

// What one of our actions stands for, or NULL if it is none.
static const struct sigaction *behind(const struct sigaction *action)
{
    static const struct sigaction default_action = {.sa_handler = SIG_DFL};
    for (size_t slot = 0; slot < slots_used; slot++)
        if (action->sa_sigaction == in_front[slot])
            return &programs_actions[slot];
    return action->sa_sigaction == on_fatal ? &default_action : NULL;
}

// The program may have set yet another since we looked.
static void replace(const struct sigaction *expected, const struct sigaction *action)
{
    struct sigaction found;
    sigaction(SIGTERM, action, &found);
    if (found.sa_handler != expected->sa_handler)
        sigaction(SIGTERM, &found, NULL);
}

void vb_sigterm_renew(void)
{
    struct sigaction theirs = current_action(), ours = theirs;
    if (theirs.sa_handler == SIG_DFL)
        replace(&theirs, &fatal_action);
    if (theirs.sa_handler == SIG_DFL || theirs.sa_handler == SIG_IGN || behind(&theirs))
        return;
    size_t slot = 0;
    while (slot < slots_used && (programs_actions[slot].sa_handler != theirs.sa_handler ||
                                 programs_actions[slot].sa_flags != theirs.sa_flags))
        slot++;
    if (slot == VB_LENGTH(in_front))
        return;
    if (slot == slots_used)
        programs_actions[slots_used++] = theirs;
    ours.sa_sigaction = in_front[slot];
    ours.sa_flags = (int)((theirs.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
    replace(&theirs, &ours);
}

void vb_sigterm_start(struct vb_sigterm_events given)
{
    events = given;
    owner = getpid();
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
    has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    is_on = true;
    vb_sigterm_renew();
}

void vb_sigterm_stop(void)
{
    is_on = false;
    struct sigaction action = current_action();
    if (behind(&action))
        replace(&action, behind(&action));
}
