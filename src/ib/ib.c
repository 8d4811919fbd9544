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

// The rails that links may start on: those that reach where no earlier one does.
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
                                    (int64_t)sizeof(struct vb_ib_slot),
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
    vb_ib_links_close();
    vb_ib_work_close();
    vb_ib_connect_close();
    vb_ib_packets_close();
    vb_ib_receives_close();
    vb_ib_regions_close();
    vb_ib_rails_close();
}

bool vb_ib_poll(void)
{
    vb_ib_end_burst();
    bool happened = vb_ib_receives_poll();
    happened |= vb_ib_works_reap();
    if (vb_unlikely(vb_ib_links.failures_seen != vb_peers.failures))
        vb_ib_links_follow_failures();
    if (!vb_list_is_empty(&vb_ib_links.waiting))
        vb_ib_links_post();
    if (!vb_list_is_empty(&vb_ib_works.finished)) {
        vb_ib_work_report();
        happened = true;
    }
    happened |= vb_ib.stirred;
    vb_ib.stirred = false;
    return happened;
}

void vb_ib_arm(enum vb_wake wake)
{
    vb_ib_receives_arm(wake);
    for (int index = 0; index < vb_ib.rail_count; index++)
        vb_ib_queue_arm(&vb_ib.rails[index].sends, wake);
}

bool vb_ib_is_busy(void)
{
    return vb_ib.stirred || vb_ib_works.awaited > 0 || !vb_list_is_empty(&vb_ib_links.waiting) ||
           !vb_list_is_empty(&vb_ib_works.finished);
}
