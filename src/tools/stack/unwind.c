#include "tools/stack/unwind.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/sysfs.h"
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_TO_STOP VB_SECOND // It may first have to get a processor.
#define TIME_IN_KERNEL (50 * VB_MILLISECOND)

static int take_frame(Dwfl_Frame *frame, void *stack_)
{
    struct stack *stack = stack_;
    Dwarf_Addr address;
    bool is_interrupted;
    if (stack->count == MOST_FRAMES || !dwfl_frame_pc(frame, &address, &is_interrupted))
        return DWARF_CB_ABORT;
    stack->addresses[stack->count++] = address - !is_interrupted;
    return DWARF_CB_OK;
}

static pid_t next_thread(VB_UNUSED Dwfl *modules, void *crash, void **thread)
{
    bool is_first = !*thread;
    *thread = crash;
    return is_first ? ((const struct vb_crash *)crash)->thread : 0;
}

static bool read_word(VB_UNUSED Dwfl *modules, Dwarf_Addr address, Dwarf_Word *word, void *crash)
{
    int memory = ((const struct vb_crash *)crash)->memory_fd;
    return pread(memory, word, sizeof *word, (off_t)address) == sizeof *word;
}

// Each numbers the registers as DWARF does. A call through a bad pointer has made no frame, so that
// stack starts within the call.
#if defined(__x86_64__)
static Dwarf_Addr program_counter(const mcontext_t *context)
{
    return context->gregs[REG_RIP];
}

static bool set_registers(Dwfl_Thread *thread, void *crash)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    enum { STACK_POINTER = 7, PROGRAM_COUNTER = 16 };
    Dwarf_Word registers[VB_LENGTH(order)];
    for (size_t index = 0; index < VB_LENGTH(order); index++)
        registers[index] = ((const struct vb_crash *)crash)->context.gregs[order[index]];
    if (!dwfl_addrmodule(dwfl_thread_dwfl(thread), registers[PROGRAM_COUNTER]) &&
        read_word(NULL, registers[STACK_POINTER], &registers[PROGRAM_COUNTER], crash)) {
        registers[PROGRAM_COUNTER]--;
        registers[STACK_POINTER] += sizeof *registers;
    }
    return dwfl_thread_state_registers(thread, 0, VB_LENGTH(order), registers);
}
#elif defined(__aarch64__)
static Dwarf_Addr program_counter(const mcontext_t *context)
{
    return context->pc;
}

static bool set_registers(Dwfl_Thread *thread, void *crash)
{
    enum { LINK = 30, STACK_POINTER = 31 };
    const mcontext_t *context = &((const struct vb_crash *)crash)->context;
    Dwarf_Word registers[STACK_POINTER + 1] = {[STACK_POINTER] = context->sp};
    memcpy(registers, context->regs, sizeof context->regs);
    bool is_in_code = dwfl_addrmodule(dwfl_thread_dwfl(thread), context->pc);
    dwfl_thread_state_register_pc(thread, is_in_code ? context->pc : registers[LINK] - 1);
    return dwfl_thread_state_registers(thread, 0, VB_LENGTH(registers), registers);
}
#else // No stack of a crash on other processors.
#define program_counter(context) 0
#define set_registers NULL
#endif

void unwind_crashed(struct stack *stack, const struct vb_crash *crash)
{
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = next_thread,
                                                    .memory_read = read_word,
                                                    .set_initial_registers = set_registers};
    if (!dwfl_attach_state(stack->modules, NULL, crash->thread, &callbacks, (void *)crash))
        return;
    if (!dwfl_addrmodule(stack->modules, program_counter(&crash->context)))
        stack->addresses[stack->count++] = program_counter(&crash->context);
    dwfl_getthread_frames(stack->modules, crash->thread, take_frame, stack);
}

bool unwind_attach(Dwfl *modules, pid_t thread)
{
    return dwfl_linux_proc_attach(modules, thread, true) == 0;
}

static bool is_stuck_in_kernel(pid_t thread)
{
    return strstr(vb_sysfs_read("/proc/%d/stat", thread).text, ") D ");
}

// Not by libdw's own SIGSTOP, which the rank's parent would see, and which outlasts us if we die.
// Returns the signal that the thread was about to get, 0 for none, or -1 with vb_failure().
static int stop(pid_t thread)
{
    if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0)
        return vb_fail(-1, "%s",
                       errno == EPERM ? "it cannot be traced: a debugger has it, or a container or "
                                        "the sysctl kernel.yama.ptrace_scope forbids that"
                                      : strerror(errno));
    int status;
    for (int64_t start = vb_now(); waitpid(thread, &status, __WALL | WNOHANG) != thread;) {
        if (vb_now() - start > TIME_IN_KERNEL && is_stuck_in_kernel(thread))
            return vb_fail(-1, "it is stuck in the kernel, as when a file system does not answer");
        if (vb_now() - start > TIME_TO_STOP)
            return vb_fail(-1, "it did not stop");
        usleep(100);
    }
    if (!WIFSTOPPED(status))
        return vb_fail(-1, "it has ended");
    return status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
}

bool unwind_running(struct stack *stack, pid_t thread)
{
    int signal = stop(thread);
    if (signal < 0)
        return false;
    stack->count = 0;
    dwfl_getthread_frames(stack->modules, thread, take_frame, stack);
    ptrace(PTRACE_DETACH, thread, 0, (long)signal);
    return true;
}
