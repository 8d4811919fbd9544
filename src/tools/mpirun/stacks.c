// The agent's part of the report on a hung job: it has its ranks' stacks read (util/stack_tool.h).
#include "tools/mpirun/agent.h"
#include "tools/mpirun/processes.h"
#include "util/stack_tool.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void report(struct child *child, const char *stack, const char *further_threads)
{
    struct vb_bytes message = agent_begin(FROM_STACK, child);
    vb_wire_put_text(&message, stack);
    vb_wire_put_text(&message, further_threads);
    local_jobs_report(&message, MAY_WAIT);
    child->awaits_stack = false;
}

static void take_answers(struct channel *channel)
{
    for (struct vb_reader answer; vb_wire_take(&channel->input, &answer);) {
        int64_t job = vb_wire_get(&answer), rank = vb_wire_get(&answer);
        const char *stack = vb_wire_get_text(&answer), *others = vb_wire_get_text(&answer);
        EACH_CHILD (child)
            if (child->job->number == job && child->rank == rank)
                report(child, stack, others);
    }
}

static void give_up(VB_UNUSED struct channel *channel)
{
    EACH_CHILD (child)
        if (child->awaits_stack)
            report(child, "(no stack: lib/verbatim/stack is missing, failed or took too long)\n",
                   "");
}

void stacks_ask(void)
{
    static struct channel answers;
    channel_close(&answers);
    int list = memfd_create("ranks", MFD_CLOEXEC), ends[2] = {-1, -1};
    EACH_CHILD (child)
        if ((child->awaits_stack = child->pid))
            dprintf(list, "%d %d %d\n", child->job->number, child->rank,
                    program_is_running(child) ? child->program_pid
                                              : process_behind_shells(child->pid));
    vb_stack_tool_prepare();
    if (lseek(list, 0, SEEK_SET) == 0 && pipe2(ends, O_CLOEXEC) == 0) {
        vb_stack_tool_start("ranks", list, ends[1]);
        answers = (struct channel){.received = take_answers, .closed = give_up};
        channel_open(&answers, ends[0], -1);
    } else {
        give_up(NULL);
    }
    close(ends[1]);
    close(list);
}
