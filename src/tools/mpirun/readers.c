// The agent's side of the standard input: one copy, which each of its ranks reads at its own pace.
#include "tools/mpirun/agent.h"
#include "util/clock.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// Where several read, one may wait for another that has yet to begin.
#define MOST_HELD (64 * VB_MIB)
#define TIME_TO_COMPLAIN (10 * VB_SECOND)

static void complain(void);

static struct vb_bytes held;
static struct timer stall = {.expire = complain};
static int own_host;
static bool is_shared, owes_answer, has_ended;

static struct child *slowest_reader(void)
{
    struct child *slowest = NULL;
    EACH_CHILD (child)
        if (child->input.position && (!slowest || child->input_taken < slowest->input_taken))
            slowest = child;
    return slowest;
}

static void complain(void)
{
    struct child *slowest = slowest_reader();
    char *line = vb_format("mpirun: no rank gets more input until rank %d reads its last 64 MiB. "
                           "Give --stdin only the ranks that read.\n",
                           slowest->rank);
    relay_say(slowest, line);
    free(line);
}

static void answer(bool reads_on)
{
    struct vb_bytes message = vb_wire_begin(FROM_INPUT_TAKEN);
    vb_wire_put(&message, EVERY);
    vb_wire_put(&message, own_host);
    vb_wire_put(&message, reads_on);
    agent_send(&message);
    owes_answer = false;
    loop_cancel_timer(&stall);
}

static void update(void)
{
    const struct child *slowest = slowest_reader();
    size_t taken_by_all = slowest ? slowest->input_taken : vb_bytes_size(&held);
    vb_bytes_consume(&held, taken_by_all);
    EACH_CHILD (child) {
        if (!child->input.position)
            continue;
        child->input_taken -= taken_by_all;
        child->input.events = child->input_taken < vb_bytes_size(&held) ? POLLOUT : 0;
        if (has_ended && !child->input.events)
            loop_close(&child->input);
    }
    if (owes_answer && vb_bytes_size(&held) <= (is_shared ? MOST_HELD : 0))
        answer(slowest);
    else if (owes_answer && is_shared && !stall.deadline)
        loop_set_timer(&stall, TIME_TO_COMPLAIN);
}

static void write_some(struct source *source)
{
    struct child *child = VB_CONTAINER(source, struct child, input);
    ssize_t size = write(source->fd, vb_bytes_front(&held) + child->input_taken,
                         vb_bytes_size(&held) - child->input_taken);
    if (size >= 0)
        child->input_taken += (size_t)size;
    else if (errno != EAGAIN && errno != EINTR)
        loop_close(&child->input);
    update();
}

void readers_add(struct child *child, int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    child->input = (struct source){.fd = fd, .ready = write_some};
    loop_add(&child->input);
    owes_answer = true;
}

void readers_start(const struct plan *plan)
{
    own_host = plan->host;
    is_shared |= strpbrk(plan->input_ranks, ",-") != NULL;
    update();
}

void readers_give(const char *bytes, size_t size)
{
    vb_bytes_append(&held, bytes, size);
    has_ended = !size;
    owes_answer = size;
    update();
}

void readers_remove(struct child *child)
{
    if (!child->input.position)
        return;
    loop_close(&child->input);
    update();
}
