// Opening, polling and closing the transport.
#include "ib/ib.h"
#include "boot/boot.h"
#include "ib/cache.h"
#include "ib/chain.h"
#include "ib/connect.h"
#include "ib/subnet.h"
#include "transport/costs.h"
#include "transport/counters.h"
#include "util/setting.h"
#include <stdio.h>

static int64_t eager_limit = VB_BREAK_EVEN_MAX;
VB_SETTING(eager_limit, "P2P_IB_EAGER_LIMIT", VB_SIZE, .min = 64, .max = VB_EAGER_MAX,
           .help = "The largest message that crosses verbs without waiting for its receive. The "
                   "default is lower on a fast port: 45K at 100 Gb/s, 20K at 200 and 17K at 400.");

static void close_verbs(void)
{
    vb_ib_say_goodbye();
    vb_ib_connections_close();
    vb_ib_bursts_reset();
    vb_ib_work_close();
    vb_ib_datagrams_close();
    vb_ib_connect_close();
    vb_ib_buffers_close();
    vb_ib_regions_close();
    vb_ib_rails_close();
}

static bool open_verbs(vb_packet_handler *handler)
{
    vb_ib.deliver = handler;
    vb_ib_connections.watchdog.expired = vb_ib_watchdog_tick;
    vb_ib_bursts_reset();
    bool is_open = vb_ib_rails_open() && vb_ib_buffers_open() && vb_ib_connect_open();
    if (!is_open) {
        close_verbs();
        vb_ib_name_way_round();
        return false;
    }
    vb_ib_events_watch();
    vb_ib_budget_open();
    vb_setting_adapt_default(&eager_limit_own_setting,
                             vb_eager_break_even(vb_ib_port_gigabits(&vb_ib_first_rail->port)));
    return true;
}

static size_t packet_max(VB_UNUSED struct vb_peer *peer)
{
    return VB_IB_PACKET_MAX;
}

// False if anything has to wait. A flow goes on serving the peer after a promotion.
static bool post_all(struct vb_ib_connection *connection)
{
    struct vb_ib_datagram_end *end = connection->datagrams;
    if (!connection->is_established)
        return false;
    bool is_done = true;
    if (vb_unlikely(end)) {
        is_done = vb_ib_responses_post(end);
        if (connection->failure || !vb_ib_promotion_post(connection))
            return false;
    }
    return vb_ib_packets_post(connection) && vb_ib_stripe_post(connection) &&
           vb_ib_operations_post(connection) && vb_ib_finalize_post(connection) && is_done;
}

static void post_waiting(void)
{
    // A failure takes any number of connections off the list.
    struct vb_list round;
    vb_list_move(&round, &vb_ib_connections.waiting);
    while (!vb_list_is_empty(&round)) {
        struct vb_ib_connection *connection =
            VB_CONTAINER(round.next, struct vb_ib_connection, waiting_link);
        vb_list_detach(&connection->waiting_link);
        if (!post_all(connection))
            vb_ib_connection_wait(connection);
    }
}

static bool poll_verbs(void)
{
    if (atomic_load_explicit(&vb_burst_is_open, memory_order_relaxed))
        vb_ib_end_burst();
    bool happened = vb_ib_receives_poll();
    happened |= vb_ib_works_reap();
    if (vb_unlikely(vb_ib_connections.failures_seen != vb_peers.failures || vb_ib.failure))
        vb_ib_connections_follow_failures();
    if (vb_unlikely(vb_ib_datagrams.are_open))
        vb_ib_datagrams_post_ready();
    if (!vb_list_is_empty(&vb_ib_connections.waiting))
        post_waiting();
    if (!vb_list_is_empty(&vb_ib_works.finished))
        happened |= vb_ib_work_report();
    happened |= vb_ib.has_activity;
    vb_ib.has_activity = false;
    return happened;
}

static void arm(enum vb_wake wake)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++) {
        if (rail->receives.arrivals.verbs)
            vb_ib_cq_arm(&rail->receives.arrivals, wake);
        vb_ib_cq_arm(&rail->sends, wake);
        // Datagrams that woke nobody could fill the queue, and urgent ones would then be dropped.
        if (vb_ib_datagrams.of_rail[rail->index].verbs && wake >= VB_WAKE_URGENT)
            vb_ib_cq_arm(&vb_ib_datagrams.of_rail[rail->index].cq, VB_WAKE_ALWAYS);
    }
}

static bool is_busy(void)
{
    return vb_ib.has_activity || vb_ib_works.awaited > 0 ||
           !vb_list_is_empty(&vb_ib_connections.waiting) ||
           !vb_list_is_empty(&vb_ib_works.finished);
}

static void describe_link(struct vb_peer *peer, struct vb_link *link)
{
    unsigned rails = peer->ib ? vb_rdma_rails_for(peer, SIZE_MAX) : 0;
    VB_EACH_INDEX (index, rails) {
        const struct vb_ib_port *port = &vb_ib.rails[index].port;
        size_t used = strlen(link->name);
        snprintf(link->name + used, sizeof link->name - used, "%s%s", used ? " and " : "",
                 port->name);
        link->gigabits += vb_ib_port_gigabits(port);
    }
}

static void disconnect(struct vb_peer *peer)
{
    if (!peer->ib)
        return;
    vb_ib_connection_follow_failure(peer->ib);
    vb_ib_receives_drain();
    peer->ib->is_muted = true;
}

// It has got no further than waiting for the peer's address.
static void forget(struct vb_peer *peer)
{
    if (!peer->ib)
        return;
    vb_ib_end_burst();
    vb_list_detach(&peer->ib->waiting_link);
    vb_ib_connection_free(peer);
}

struct vb_transport vb_ib_transport = {.name = "ib",
                                       .has_rdma = true,
                                       .eager_setting = &eager_limit,
                                       .bulk_packet = VB_IB_BULK_PACKET,
                                       .find_device = vb_ib_find_device,
                                       .open = open_verbs,
                                       .packet_max = packet_max,
                                       .reserve = vb_ib_reserve,
                                       .commit = vb_ib_commit,
                                       .poll = poll_verbs,
                                       .arm = arm,
                                       .is_busy = is_busy,
                                       .address_arrived = vb_ib_address_arrived,
                                       .probe = vb_ib_probe,
                                       .disconnect = disconnect,
                                       .forget = forget,
                                       .enter_phase = vb_ib_enter_phase,
                                       .is_drained = vb_ib_is_drained,
                                       .close = close_verbs,
                                       .cork = vb_ib_cork,
                                       .uncork = vb_ib_uncork,
                                       .send_short = vb_ib_send_short,
                                       .short_packet = vb_ib_short.packet,
                                       .gather = vb_ib_gather,
                                       .end_burst = vb_ib_end_burst,
                                       .describe_link = describe_link,
                                       .shorten_address = vb_ib_shorten_address,
                                       .connect_at_port = vb_ib_connect_at_port};
VB_TRANSPORT_COUNTERS(ib, "over verbs");

uint64_t vb_rdma_network(void)
{
    return vb_ib_network_hash(vb_ib.addresses, vb_ib.rail_count);
}

// Some adapters work on the word, or answer, in the other byte order.
static bool atomics_add_up(void)
{
    const uint64_t before = 0x01020304050607ff;
    static uint64_t word, old;
    static struct vb_rdma_completion completion;
    word = before;
    struct vb_region *region = vb_region_register(&word, sizeof word, VB_ACCESS_REMOTE_ATOMIC);
    if (!region)
        return false;
    struct vb_rdma_target target = {vb_peer_get(vb_boot.rank), (uintptr_t)&word, &region->key};
    vb_rdma_atomic(&target, &(struct vb_rdma_atomic){.operand = 1, .old = &old}, 0, &completion);
    vb_ib_atomics--;
    // Not by a whole poll, whose news belongs to whoever is waiting for it.
    const struct vb_ib_connection *self = target.peer->ib;
    while (!self->failure &&
           !(vb_list_is_empty(&self->operations) && vb_list_is_empty(&self->first.works))) {
        vb_ib_works_reap();
        vb_ib_connections_follow_failures();
        post_waiting();
        vb_watch_serve(); // A broken or stalled queue gives no completion.
    }
    vb_ib_note_activity();
    vb_region_release(region);
    return old == before && word == before + 1;
}

bool vb_rdma_has_atomics(void)
{
    vb_lock_process();
    static enum { UNTRIED, ABSENT, PRESENT } answer;
    if (vb_ib.rail_count == 0 || vb_ib_first_rail->port.device.atomic_cap == IBV_ATOMIC_NONE)
        return false;
    if (answer == UNTRIED)
        answer = !vb_ib_connection_of(vb_peer_get(vb_boot.rank))->datagrams && atomics_add_up()
                     ? PRESENT
                     : ABSENT;
    return answer == PRESENT;
}
