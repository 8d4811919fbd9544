// Opening, polling and closing the transport.
#include "ib/ib.h"
#include "ib/connect.h"
#include "ib/packet.h"
#include "ib/pairing.h"
#include "ib/pin.h"
#include "ib/subnet.h"
#include "util/setting.h"

#define FEWEST_BUFFERS 24

static int64_t buffers_wanted = 384;
VB_SETTING(buffers_wanted, "IB_BUFFERS", VB_INTEGER, .min = FEWEST_BUFFERS, .max = 32768,
           .help = "Registered buffers of 8 KiB in each rank, for all its peers: two thirds "
                   "receive and one third sends. Those that receive grow up to 16-fold when "
                   "senders drain them. They keep within half the locked-memory limit.");

static int64_t eager_limit = 8 * VB_KIB;
VB_SETTING(eager_limit, "P2P_IB_EAGER_LIMIT", VB_SIZE, .min = 64, .max = 8 * VB_KIB,
           .help = "The largest message that crosses verbs without waiting for its receive.");

// The rails that connections may start on: those that reach where no earlier one does.
static int count_networks(void)
{
    int count = 0;
    for (int index = 0; index < vb_ib.rail_count; index++) {
        int earlier = 0;
        while (earlier < index && !vb_ib_rails_meet(&vb_ib.rails[earlier].port.address,
                                                    &vb_ib.rails[index].port.address))
            earlier++;
        count += earlier == index;
    }
    return count;
}

static void share_out_buffers(vb_packet_handler *receive)
{
    int64_t affordable = vb_min(vb_ib_locked_memory_limit() / 2 / vb_max(count_networks(), 1) /
                                    (int64_t)sizeof(struct vb_ib_bounce),
                                INT32_MAX);
    int buffers = (int)vb_max(FEWEST_BUFFERS, vb_min(buffers_wanted, affordable));
    vb_ib_packets_start(buffers / 3);
    // Growth takes no room that a tight limit leaves for connections.
    vb_ib_receives_start(buffers - buffers / 3, (int)affordable / 2 - buffers / 3, receive);
}

bool vb_ib_open_for_packets(struct vb_ib_rail *rail)
{
    return vb_ib_receives_open(rail) && vb_ib_packets_open(rail);
}

uint64_t vb_rdma_network(void)
{
    struct vb_ib_address rails[VB_RDMA_RAILS_MAX];
    return vb_ib_network_hash(rails, vb_ib_list_addresses(rails));
}

bool vb_ib_open(vb_packet_handler *receive)
{
    if (vb_ib_rails_open()) {
        share_out_buffers(receive);
        if (vb_ib_open_for_packets(vb_ib_first_rail) && vb_ib_connect_open())
            return true;
    }
    vb_ib_close();
    return false;
}

void vb_ib_close(void)
{
    vb_ib_say_goodbye();
    vb_ib_connections_close();
    vb_ib_work_close();
    vb_ib_connect_close();
    vb_ib_packets_close();
    vb_ib_receives_close();
    vb_ib_regions_close();
    vb_ib_rails_close();
}

bool vb_ib_poll(void)
{
    if (vb_burst_is_open)
        vb_ib_end_burst();
    bool happened = vb_ib_receives_poll();
    happened |= vb_ib_works_reap();
    if (vb_unlikely(vb_ib_connections.failures_seen != vb_peers.failures))
        vb_ib_connections_follow_failures();
    if (!vb_list_is_empty(&vb_ib_connections.waiting))
        vb_ib_connections_post();
    if (!vb_list_is_empty(&vb_ib_works.finished)) {
        vb_ib_work_report();
        happened = true;
    }
    happened |= vb_ib.has_activity;
    vb_ib.has_activity = false;
    return happened;
}

void vb_ib_arm(enum vb_wake wake)
{
    vb_ib_receives_arm(wake);
    for (int index = 0; index < vb_ib.rail_count; index++)
        vb_ib_cq_arm(&vb_ib.rails[index].sends, wake);
}

bool vb_ib_is_busy(void)
{
    return vb_ib.has_activity || vb_ib_works.awaited > 0 ||
           !vb_list_is_empty(&vb_ib_connections.waiting) ||
           !vb_list_is_empty(&vb_ib_works.finished);
}

static size_t packet_max(VB_UNUSED struct vb_peer *peer)
{
    return VB_IB_PACKET_MAX;
}

static void enter_phase(enum vb_phase phase)
{
    static void (*const steps[])(void) = {vb_ib_resume, vb_ib_prepare_close, vb_ib_finalize,
                                          vb_ib_cache_close};
    steps[phase]();
}

static enum vb_port_answer connect_at_port(struct vb_peer *peer,
                                           const struct vb_peer_address *address)
{
    enum vb_ib_status status = vb_ib_connect_at_port(peer, address);
    return status == VB_IB_ACCEPTED          ? VB_PORT_REACHED
           : status == VB_IB_MPI_PORT_CLOSED ? VB_PORT_CLOSED
                                             : VB_PORT_PENDING;
}

struct vb_transport vb_ib_transport = {.name = "ib",
                                       .has_rdma = true,
                                       .eager_setting = &eager_limit,
                                       .open = vb_ib_open,
                                       .packet_max = packet_max,
                                       .reserve = vb_ib_reserve,
                                       .commit = vb_ib_commit,
                                       .poll = vb_ib_poll,
                                       .arm = vb_ib_arm,
                                       .is_busy = vb_ib_is_busy,
                                       .probe = vb_ib_probe,
                                       .disconnect = vb_ib_disconnect,
                                       .enter_phase = enter_phase,
                                       .is_drained = vb_ib_is_drained,
                                       .close = vb_ib_close,
                                       .send_short = vb_ib_send_short,
                                       .short_packet = vb_ib_short.packet,
                                       .gather = vb_ib_gather,
                                       .end_burst = vb_ib_end_burst,
                                       .shorten_address = vb_ib_shorten_address,
                                       .connect_at_port = connect_at_port};
VB_TRANSPORT_COUNTERS(ib, "over verbs");
