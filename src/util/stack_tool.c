#include "util/stack_tool.h"
#include "util/installation.h"
#include "util/memory.h"
#include "util/thread.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// No more of the environment: it could preload a tool, or have libdw ask a server for symbols.
static char *path, *environment[2];

static void find_tool(void)
{
    path = vb_installation_library_file("verbatim/stack");
    if (getenv("LD_LIBRARY_PATH"))
        environment[0] = vb_format("LD_LIBRARY_PATH=%s", getenv("LD_LIBRARY_PATH"));
}

void vb_stack_tool_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_tool);
}

// Not by posix_spawn, whose file actions allocate; nor by fork, which runs handlers and copies
// registered memory. Signals stay blocked until the tool has started, and has none of our handlers.
pid_t vb_stack_tool_start(const char *task, int in, int out)
{
    const char *words[] = {path, task, NULL};
    if (access(path, X_OK) != 0)
        return -1;
    sigset_t mask = vb_block_signals();
    // NOLINTBEGIN(clang-analyzer-*vfork,clang-analyzer-unix.Vfork): only system calls follow.
    pid_t pid = vfork();
    if (pid == 0) {
        long first = syscall(SYS_fcntl, in, F_DUPFD_CLOEXEC, 3);
        long second = syscall(SYS_fcntl, out, F_DUPFD_CLOEXEC, 3);
        syscall(SYS_dup3, first, STDIN_FILENO, 0);
        syscall(SYS_dup3, second, STDOUT_FILENO, 0);
        syscall(SYS_execve, path, words, environment);
        syscall(SYS_exit_group, 127);
    }
    // NOLINTEND(clang-analyzer-*vfork,clang-analyzer-unix.Vfork)
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return pid;
}

// The program may reap it first, or have the kernel do so.
void vb_stack_tool_run(const char *task, int in, int out)
{
    pid_t pid = vb_stack_tool_start(task, in, out);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}
