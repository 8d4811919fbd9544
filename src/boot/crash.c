#include "boot/crash.h"
#include "boot/boot.h"
#include "boot/mpirun.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/stack_tool.h"
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// For the kernel's frame, with the widest registers, and for any handler that the program adds.
#define SIGNAL_STACK (256 * VB_KIB)

static int64_t shows_stacks = 1;
VB_SETTING(shows_stacks, "CRASH_STACK", VB_BOOLEAN,
           .help = "Show the stack of a rank that crashes or aborts. With 0, no handler is set for "
                   "the signals of a crash.");

static pid_t watched; // A forked child is no rank.
static _Atomic pid_t speaker;

// Other threads run on while a stack is read. Their exit must not pass the crash off as a success.
__attribute__((destructor)) static void await_speaker(void)
{
    if (speaker && speaker != syscall(SYS_gettid) && getpid() == watched)
        for (unsigned left = 2 * VB_STACK_TOOL_TIME; left;)
            left = sleep(left);
}

// Safe in a signal handler. Of threads that crash together, the first speaks, and ends the process.
static void show(struct vb_crash *crash)
{
    if (getpid() != watched)
        return;
    pid_t earlier = 0;
    crash->thread = (pid_t)syscall(SYS_gettid);
    if (!atomic_compare_exchange_strong(&speaker, &earlier, crash->thread))
        return await_speaker();
    crash->rank = vb_boot.rank;
    crash->is_for_mpirun = vb_boot.host_map;
    // Above the standard streams, which the program may have closed.
    crash->memory_fd = fcntl(open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC), F_DUPFD, 3);
    int input = memfd_create("crash", MFD_CLOEXEC);
    if (pwrite(input, crash, sizeof *crash, 0) == sizeof *crash)
        vb_stack_tool_run("crash", input, crash->is_for_mpirun ? vb_mpirun_fd() : STDERR_FILENO);
}

// The signal comes again as the handler returns, so a core file shows the fault and not us.
static void on_crash(int number, siginfo_t *info, void *context)
{
    show(&(struct vb_crash){.signal = number,
                            .is_fault = info->si_code > 0 && info->si_code != SI_KERNEL,
                            .address = (uintptr_t)info->si_addr,
                            .context = ((ucontext_t *)context)->uc_mcontext});
    signal(number, SIG_DFL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0)
        raise(number);
}

// A thread whose stack has overflowed has no room for a handler.
static void give_signal_stack(void)
{
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    stack = (stack_t){.ss_size = SIGNAL_STACK,
                      .ss_sp = mmap(NULL, SIGNAL_STACK, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)};
    if (stack.ss_sp != MAP_FAILED)
        sigaltstack(&stack, NULL);
}

void vb_crash_watch(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    if (watched || !shows_stacks)
        return;
    watched = getpid();
    vb_stack_tool_prepare();
    give_signal_stack();
    struct sigaction ours = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK}, now;
    sigfillset(&ours.sa_mask);
    for (size_t index = 0; index < VB_LENGTH(signals); index++)
        if (sigaction(signals[index], NULL, &now) == 0 && now.sa_handler == SIG_DFL)
            sigaction(signals[index], &ours, NULL);
}

void vb_crash_show_stack(void)
{
    if (getenv(VB_GDB_VARIABLE)) // The job's end would take gdb along.
        raise(SIGTRAP);
    ucontext_t here = {0};
    getcontext(&here);
    show(&(struct vb_crash){.context = here.uc_mcontext});
}
