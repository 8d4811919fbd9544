#include "osc/describe.h"
#include "osc/am.h"

VB_ENDPOINT_COUNTER(questions, "osc_descriptor_requests", VB_EVENTS,
                    "Targets in large windows that this rank asked for their address and keys.");

void vb_target_ask_description(struct vb_target *target)
{
    if (target->descriptor.is_complete) {
        vb_target_use_descriptor(target);
    } else if (!target->question) {
        vb_operation_release(vb_am_ask(target, VB_AM_DESCRIBE, 0, 0, &target->descriptor,
                                       sizeof target->descriptor));
        target->question = target->serials;
        questions[target->win->endpoint->index].value++;
    }
}

int vb_target_await_description(struct vb_target *target)
{
    vb_target_ask_description(target);
    if (!target->descriptor.is_complete)
        vb_target_await(target, target->serials - target->question);
    if (!target->descriptor.is_complete)
        return vb_target_outcome(target, true);
    vb_target_use_descriptor(target);
    return MPI_SUCCESS;
}
