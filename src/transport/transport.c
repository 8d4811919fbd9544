#include "transport/transport.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/diagnostic.h"
#include "util/setting.h"

struct vb_transports vb_transports;
_Atomic bool vb_burst_is_open;

#define NAME(name, words) #name,
static int64_t choice;
VB_SETTING(choice, "TRANSPORT", VB_CHOICE,
           .choices = (const char *const[]){"auto", VB_TRANSPORT_TABLE(NAME) NULL},
           .help = "How ranks reach each other: auto (shared memory within a host, verbs between "
                   "hosts), shm (one host only) or ib (verbs between all ranks).");

// The one that VERBATIM_TRANSPORT names, or NULL.
static struct vb_transport *forced_transport(void)
{
    return choice && vb_transports.rows ? vb_transports.rows[choice - 1] : NULL;
}

struct vb_transport *vb_transport_for(bool is_on_this_host)
{
    struct vb_transport *forced = forced_transport();
    if (forced && (is_on_this_host || !forced->is_local))
        return forced;
    for (struct vb_transport *const *row = vb_transports.rows; row && *row; row++)
        if (is_on_this_host || !(*row)->is_local)
            return *row;
    return NULL;
}

struct vb_transport *vb_transport_to(int id)
{
    return id == vb_boot.rank ? &vb_self_transport : vb_transport_for(vb_directory_is_local(id));
}

bool vb_transport_open(struct vb_transport *transport)
{
    if (transport->is_open)
        return true;
    const struct vb_transport *forced = forced_transport();
    if (forced && forced != transport && !transport->is_local)
        return vb_fail(false,
                       "VERBATIM_TRANSPORT is %s, which cannot reach another host. Unset it, or "
                       "run on one host.",
                       forced->name);
    if (!transport->open(vb_transports.handler))
        return false;
    struct vb_transport **last = &vb_transports.first_open;
    while (*last)
        last = &(*last)->next_open;
    *last = transport;
    if (transport->has_rdma)
        vb_transports.rdma = transport;
    if (!transport->serves_sibling)
        vb_transports.is_multiplexed = true;
    return transport->is_open = true;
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
