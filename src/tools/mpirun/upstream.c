// The agent's connection towards mpirun, and the ranks that it reports on there. What nobody waits
// for is held back, and goes as one message with more of its kind or ahead of anything else.
#include "tools/mpirun/agent.h"
#include "util/clock.h"

#define MOST_HELD VB_MIB

struct channel upstream;
struct vb_list children = VB_LIST_INIT(children);

static struct vb_bytes held;
static int64_t time_to_hold = VB_SECOND;
static struct timer hold_timer = {.expire = upstream_flush};

void upstream_flush(void)
{
    loop_cancel_timer(&hold_timer);
    if (vb_bytes_size(&held))
        channel_send(&upstream, &held);
}

void upstream_hurry(void)
{
    time_to_hold = 2 * VB_MILLISECOND;
    upstream_flush();
}

void upstream_pass_on(struct vb_reader message, enum urgency urgency)
{
    if (urgency == AT_ONCE) {
        upstream_flush();
        channel_pass_on(&upstream, message);
        return;
    }
    if (!vb_bytes_size(&held)) {
        held = vb_wire_begin(FROM_MERGED);
        loop_set_timer(&hold_timer, time_to_hold);
    }
    vb_wire_append(&held, message);
    if (vb_bytes_size(&held) > MOST_HELD)
        upstream_flush();
}

struct vb_bytes agent_begin(enum from_agent kind, const struct child *child)
{
    struct vb_bytes message = vb_wire_begin(kind);
    vb_wire_put(&message, child ? child->job->number : EVERY);
    vb_wire_put(&message, child ? child->rank : EVERY);
    return message;
}

void agent_send(struct vb_bytes *message)
{
    upstream_flush();
    channel_send(&upstream, message);
}

void agent_report_failed_start(struct child *child, const char *cause)
{
    struct vb_bytes message = agent_begin(FROM_CONTROL, child);
    vb_wire_put(&message, VB_MPIRUN_CANNOT_START);
    vb_wire_put(&message, 1);
    vb_wire_put_text(&message, cause);
    agent_send(&message);
}
