#include "ib/link.h"
#include "boot/boot.h"
#include "ib/connect.h"
#include "ib/ib.h"
#include "ib/packet.h"
#include "ib/pin.h"
#include "util/clock.h"
#include "util/counter.h"
#include "util/event.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>

// From stopping a queue pair to destroying it, so that the receives it took can come back. Not
// every device sends the event that would tell when they have.
#define FLUSH_TIME (20 * VB_MILLISECOND)

int64_t vb_ib_timeout = 60 * VB_SECOND;
VB_SETTING(vb_ib_timeout, "IB_TIMEOUT", VB_DURATION, .min = VB_SECOND, .max = 86400 * VB_SECOND,
           .help = "The time within which a peer that cannot be reached is reported as failed.");

static uint64_t connections, probes;
VB_COUNTER(connections, "ib_connections", VB_EVENTS, "Peers connected to over verbs.");
VB_COUNTER(probes, "ib_probes", VB_EVENTS, "Checks that a long-awaited peer can be reached.");
VB_EVENT(connected, "ib_connected", "A connection to a peer became ready.", "peer");

struct vb_ib_links vb_ib_links = {.all = VB_LIST_INIT(vb_ib_links.all),
                                  .waiting = VB_LIST_INIT(vb_ib_links.waiting)};

bool vb_ib_is_lower_end(const struct vb_ib_link *link)
{
    struct vb_name peer = vb_directory_name(link->peer->id);
    return vb_boot.job != peer.job ? vb_boot.job < peer.job : vb_boot.rank < peer.rank;
}

struct vb_ib_link *vb_ib_link_of(struct vb_peer *peer)
{
    if (peer->ib)
        return peer->ib;
    struct vb_ib_link *link = peer->ib = VB_NEW(struct vb_ib_link);
    link->peer = peer;
    link->lane_count = 1;
    for (int index = 0; index < VB_IB_LANES_MAX; index++) {
        link->lanes[index] = (struct vb_ib_lane){.link = link, .index = index};
        vb_list_init(&link->lanes[index].works);
    }
    link->lanes[0].rail = vb_ib_first_rail; // Until connecting chooses.
    vb_list_init(&link->operations);
    vb_list_init(&link->waiting_link);
    vb_list_append(&vb_ib_links.all, &link->all_link);
    if (peer->failure || vb_ib.failure) {
        vb_failure_set("%s", peer->failure ? peer->failure : vb_ib.failure);
        vb_ib_link_break(link);
    }
    return link;
}

struct vb_ib_link *vb_ib_link_want(struct vb_peer *peer)
{
    struct vb_ib_link *link = vb_ib_link_of(peer);
    if (link->failure)
        vb_ib_link_report(link);
    else if (!link->is_ready && !link->retry_pause)
        vb_ib_connect(link);
    return link;
}

void vb_ib_link_become_ready(struct vb_ib_link *link)
{
    if (link->is_ready || link->failure)
        return;
    vb_timer_cancel(&link->timer);
    link->is_ready = true;
    link->lanes[0].silence = 0;
    link->credits = link->lanes[0].terms.credits;
    link->probe_time = vb_now();
    connections++;
    vb_event_raise(connected, link->peer->id);
    vb_ib_stir();
}

void vb_ib_link_wait(struct vb_ib_link *link)
{
    if (vb_list_is_empty(&link->waiting_link) && !link->failure)
        vb_list_append(&vb_ib_links.waiting, &link->waiting_link);
    vb_watch_note_work();
}

void vb_ib_links_post(void)
{
    // A failure takes any number of links off the list.
    struct vb_list round;
    vb_list_move(&round, &vb_ib_links.waiting);
    while (!vb_list_is_empty(&round)) {
        struct vb_ib_link *link = VB_CONTAINER(round.next, struct vb_ib_link, waiting_link);
        vb_list_detach(&link->waiting_link);
        if (!link->is_ready || !vb_ib_packets_post(link) || !vb_ib_stripe_post(link) ||
            !vb_ib_operations_post(link) || !vb_ib_parting_post(link))
            vb_ib_link_wait(link);
    }
}

void vb_ib_probe(struct vb_peer *peer)
{
    struct vb_ib_link *link = vb_ib_link_want(peer);
    struct vb_ib_lane *lane = &link->lanes[0];
    // With no room there are requests under way, which will fail if the peer is gone.
    if (!link->is_ready || link->is_probing || !vb_ib_lane_has_room(lane) ||
        vb_now() - link->probe_time < vb_ib_timeout / 8)
        return;
    link->is_probing = true;
    link->probe_time = vb_now();
    probes++;
    vb_ib_lane_post_empty(lane, VB_IB_FOR_PROBE);
}

const char *vb_ib_silence_advice(const struct vb_ib_rail *rail)
{
    if (vb_ib_port_is_down(&rail->port))
        return "This port's link is down. Check its cable, its switch port and \"rdma link\".";
    static char text[320];
    int length = snprintf(text, sizeof text, "%s",
                          "The peer has probably died, or its host or a link on the way is down. "
                          "Check that host, then run \"verbatim-info --check\" under mpirun. On a "
                          "congested network, raise VERBATIM_IB_TIMEOUT.");
    if (rail->last_trouble)
        snprintf(text + length, sizeof text - length, " Earlier this port reported \"%s\".",
                 rail->last_trouble);
    return text;
}

static void close_link(struct vb_ib_link *link)
{
    vb_timer_cancel(&link->timer);
    vb_ib_inquiry_end(&link->inquiry);
    vb_ib_cm_drop(link);
    for (int index = 0; index < VB_IB_LANES_MAX; index++)
        vb_ib_lane_close(&link->lanes[index]);
    vb_ib_operations_fail(link);
    vb_ib_packets_drop(link);
}

// Destroying a queue pair may discard its completions. Among them may be messages, and the notice
// that the peer has left in good order.
static void close_broken_link(struct vb_timer *timer)
{
    struct vb_ib_link *link = VB_CONTAINER(timer, struct vb_ib_link, timer);
    vb_ib_receives_drain();
    close_link(link);
    if (link->has_lost_work && !link->peer->has_finalized)
        vb_ib_link_report(link);
    vb_ib_stir();
}

void vb_ib_link_break(struct vb_ib_link *link)
{
    if (link->failure)
        return;
    link->failure = vb_format("%s", vb_failure());
    link->is_ready = false;
    link->credits = 0;
    vb_list_detach(&link->waiting_link);
    struct ibv_qp_attr stopped = {.qp_state = IBV_QPS_ERR};
    for (int index = 0; index < VB_IB_LANES_MAX; index++)
        if (link->lanes[index].qp)
            ibv_modify_qp(link->lanes[index].qp, &stopped, IBV_QP_STATE);
    link->timer.expired = close_broken_link;
    vb_timer_set(&link->timer, FLUSH_TIME);
    if (link->held || !vb_list_is_empty(&link->operations))
        vb_ib_link_report(link);
}

void vb_ib_link_report(struct vb_ib_link *link)
{
    if (!link->failure || link->peer->failure)
        return;
    vb_peer_fail(link->peer, "%s%s", link->peer->has_finalized ? "it has finalised MPI, and " : "",
                 link->failure);
    vb_ib_stir();
}

void vb_ib_link_fail(struct vb_ib_link *link)
{
    vb_ib_link_break(link);
    vb_ib_link_report(link);
}

void vb_ib_links_fail(void)
{
    if (vb_ib.failure)
        return;
    vb_ib.failure = vb_format("%s", vb_failure());
    VB_LIST_EACH (all_link, &vb_ib_links.all) {
        vb_failure_set("%s", vb_ib.failure);
        vb_ib_link_fail(vb_ib_link_at(all_link));
    }
}

static void follow_failure(struct vb_ib_link *link)
{
    if (link->peer->failure && !link->failure) {
        vb_failure_set("%s", link->peer->failure);
        vb_ib_link_break(link);
    }
}

void vb_ib_part_from(struct vb_peer *peer)
{
    if (!peer->ib)
        return;
    follow_failure(peer->ib);
    vb_ib_receives_drain();
    peer->ib->is_muted = true;
}

void vb_ib_links_follow_failures(void)
{
    vb_ib_links.failures_seen = vb_peers.failures;
    VB_LIST_EACH (all_link, &vb_ib_links.all)
        follow_failure(vb_ib_link_at(all_link));
}

void vb_ib_links_close(void)
{
    vb_timer_cancel(&vb_ib_watchdog);
    VB_LIST_EACH (all_link, &vb_ib_links.all) {
        struct vb_ib_link *link = vb_ib_link_at(all_link);
        close_link(link);
        vb_ib_pin_free(link->receive_buffers);
        link->peer->ib = NULL;
        free(link->failure);
        free(link);
    }
    vb_list_init(&vb_ib_links.all);
    vb_list_init(&vb_ib_links.waiting);
}
