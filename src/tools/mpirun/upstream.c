// The agent's connection to mpirun, and the ranks that it reports on there.
#include "tools/mpirun/agent.h"

struct channel upstream;
struct vb_list children = VB_LIST_INIT(children);

struct vb_bytes agent_begin(enum from_agent kind, const struct child *child)
{
    struct vb_bytes message = vb_wire_begin(kind);
    vb_wire_put(&message, child ? child->job->number : EVERY);
    vb_wire_put(&message, child ? child->rank : EVERY);
    return message;
}

void agent_send(struct vb_bytes *message)
{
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
