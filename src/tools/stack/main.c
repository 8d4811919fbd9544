// Reads stacks and debug information for the library and for mpirun (util/stack_tool.h). Its one
// argument says what the standard input holds:
//
//     crash   a struct vb_crash, from its parent
//     ranks   lines with a job, a rank and a process id
//     sites   a text with the tokens of util/call_site.h
#include "boot/mpirun.h"
#include "tools/stack/frames.h"
#include "tools/stack/modules.h"
#include "tools/stack/symbols.h"
#include "tools/stack/threads.h"
#include "util/call_site.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/stack_tool.h"
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// At once, so that no other rank's lines come between. A control channel does not block.
static void send_and_free(struct vb_bytes *bytes)
{
    while (vb_bytes_size(bytes)) {
        ssize_t size = write(STDOUT_FILENO, vb_bytes_front(bytes), vb_bytes_size(bytes));
        if (size >= 0)
            vb_bytes_consume(bytes, (size_t)size);
        else if (errno != EAGAIN || poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1) < 0)
            _exit(1);
    }
    vb_bytes_free(bytes);
}

static char *describe_crash(const struct vb_crash *crash)
{
    if (!crash->signal)
        return vb_format("ends the job");
    bool is_bad_access = crash->is_fault && (crash->signal == SIGSEGV || crash->signal == SIGBUS);
    return vb_format("got signal %d (%s)%s", crash->signal, strsignal(crash->signal),
                     is_bad_access ? vb_format(" for address 0x%lx", crash->address) : "");
}

static void report_crash(void)
{
    static struct stack stack;
    struct vb_crash crash;
    if (fread(&crash, sizeof crash, 1, stdin) != 1 ||
        !(stack.modules = modules_of_process(crash.thread)))
        return;
    unwind_crashed(&stack, &crash);
    struct vb_bytes frames = {0}, report = {0};
    frames_print(&frames, &stack, !crash.signal);
    if (!vb_bytes_size(&frames))
        return;
    if (crash.is_for_mpirun) {
        report = vb_wire_begin(VB_MPIRUN_STACK);
        vb_wire_put_text(&report, describe_crash(&crash));
        vb_wire_put_text(&report, vb_bytes_text(&frames));
        vb_wire_end(&report);
    } else {
        vb_bytes_print(&report, "verbatim: rank %d on %s: %s in:\n", crash.rank, vb_host_name(),
                       describe_crash(&crash));
        vb_bytes_print_indented(&report, "    ", vb_bytes_text(&frames));
    }
    send_and_free(&report);
}

// Each answer is a message: job, rank, the first thread's stack, the others'.
static void report_ranks(void)
{
    for (int job, rank, pid; scanf("%d %d %d", &job, &rank, &pid) == 3;) {
        struct vb_bytes first = {0}, others = {0}, answer = vb_wire_begin(job);
        threads_print(pid, &first, &others);
        vb_wire_put(&answer, rank);
        vb_wire_put_text(&answer, vb_bytes_text(&first));
        vb_wire_put_text(&answer, vb_bytes_text(&others));
        vb_wire_end(&answer);
        send_and_free(&answer);
        vb_bytes_free(&first);
        vb_bytes_free(&others);
    }
}

static void print_site(struct vb_bytes *text, char *token)
{
    char *plus = strrchr(token, '+');
    Dwfl_Module *module = plus ? module_of_file(strndupa(token, (size_t)(plus - token))) : NULL;
    const char *place = module ? symbols_at(module, strtoull(plus, NULL, 16) - 1) : token;
    vb_bytes_print(text, "%.*s", (int)strcspn(place, "\n"), place);
}

static void resolve_sites(void)
{
    struct vb_bytes input = {0}, text = {0};
    while (vb_bytes_read(&input, STDIN_FILENO) > 0)
        continue;
    for (char *rest = (char *)vb_bytes_text(&input); rest;) {
        vb_bytes_print(&text, "%s", strsep(&rest, VB_SITE_BEGIN));
        if (rest)
            print_site(&text, strsep(&rest, VB_SITE_END));
    }
    vb_bytes_append(&text, "", 1);
    send_and_free(&text);
}

int main(int count, char **arguments)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, SIG_DFL);
    signal(SIGQUIT, SIG_IGN); // That is for mpirun.
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(VB_STACK_TOOL_TIME);
    const char *task = count == 2 ? arguments[1] : "";
    if (strcmp(task, "crash") == 0)
        report_crash();
    else if (strcmp(task, "ranks") == 0)
        report_ranks();
    else if (strcmp(task, "sites") == 0)
        resolve_sites();
    else
        vb_die("%s is for the library's own use.", arguments[0]);
    _exit(0); // Its memory goes with it.
}
