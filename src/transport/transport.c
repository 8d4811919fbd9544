#include "transport/transport.h"
#include "transport/choice.h"
#include "util/diagnostic.h"

struct vb_transports vb_transports;
_Atomic bool vb_burst_is_open;

// Peers that lack our transport to other hosts call by a later one. Without that, ours still works.
static void listen_after(const struct vb_transport *own)
{
    bool is_later = false;
    for (struct vb_transport *const *row = vb_transports.rows; *row; row++) {
        if (is_later && (*row)->listen && vb_transport_is_allowed(*row) && !(*row)->listen())
            vb_failure_clear();
        is_later |= *row == own;
    }
}

// One that opens for a peer may have missed the call that let this process sleep, or end.
static void catch_up(struct vb_transport *transport)
{
    if (transport->enter_phase && vb_transports.phase != VB_PHASE_RUNNING)
        transport->enter_phase(vb_transports.phase);
    if (transport->arm)
        transport->arm(VB_WAKE_ALWAYS);
}

bool vb_transport_open(struct vb_transport *transport)
{
    if (transport->is_open)
        return true;
    if (!transport->is_local && !vb_transport_is_allowed(transport))
        return vb_fail(false,
                       "VERBATIM_TRANSPORT is %s, which cannot reach another host. Unset it, or "
                       "run on one host.",
                       vb_transport_setting());
    if (!transport->open(vb_transports.handler))
        return false;
    struct vb_transport **last = &vb_transports.first_open;
    while (*last)
        last = &(*last)->next_open;
    *last = transport;
    if (transport->has_rdma)
        vb_transports.rdma = transport;
    if (transport->polls_kernel)
        vb_transports.polls_kernel = true;
    if (!transport->serves_sibling)
        vb_transports.is_multiplexed = true;
    if (transport->is_local || !vb_transports.rows)
        return transport->is_open = true;
    if (transport == vb_transport_for(false)) {
        vb_transport_publish_choice();
        listen_after(transport);
    } else {
        catch_up(transport);
    }
    return transport->is_open = true;
}

void vb_transports_enter_phase(enum vb_phase phase)
{
    vb_transports.phase = phase;
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->enter_phase)
            transport->enter_phase(phase);
}

void vb_transports_arm(vb_endpoint_set endpoints, enum vb_wake wake)
{
    VB_EACH_OPEN_TRANSPORT (transport) {
        if (transport->arm)
            transport->arm(wake);
        VB_EACH_INDEX (index, transport->arm_endpoint ? endpoints & ~VB_PROCESS_LOCK : 0)
            transport->arm_endpoint(index, wake);
    }
}

void vb_transports_end_burst(void)
{
    vb_lock_process();
    atomic_store_explicit(&vb_burst_is_open, false, memory_order_relaxed);
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->end_burst)
            transport->end_burst();
}
