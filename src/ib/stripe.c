// Adds a lane on each further rail. Each end offers its queue pairs, says when it has connected
// them, and then tries each with a read: two ports may well be on networks that do not meet. If
// anything fails, the link goes on with its first lane.
#include "ib/packet.h"

struct notice {
    int32_t count; // Of lanes, the first included.
    int32_t is_offer;
    struct {
        struct vb_ib_endpoint endpoint;
        struct vb_ib_terms terms;
    } lanes[VB_IB_RAILS_MAX];
};

void vb_ib_stripe_give_up(struct vb_ib_link *link)
{
    vb_warn_once("large messages to %s use only %s: %s Set VERBATIM_IB_RAILS=1 to accept this, or "
                 "list ports that reach each other in VERBATIM_IB_DEVICES.",
                 vb_peer_text(link->peer).text, vb_ib_first_rail->port.name, vb_failure());
    link->striping.count = 1;
}

void vb_ib_stripe_begin(struct vb_ib_link *link)
{
    struct vb_ib_striping *striping = &link->striping;
    if (striping->has_begun)
        return;
    striping->has_begun = true;
    striping->count = (int)vb_min(vb_ib.rail_count, link->lanes[0].terms.rail_count);
    if (striping->count == 1)
        return;
    for (int index = 1; index < striping->count; index++)
        link->lanes[index].rail = &vb_ib.rails[index];
    for (int index = 1; index < striping->count; index++)
        if (!vb_ib_lane_open(&link->lanes[index]))
            vb_ib_stripe_give_up(link);
    striping->owes_offer = true;
    vb_ib_link_wait(link);
}

static bool send_notice(struct vb_ib_link *link, bool is_offer)
{
    struct notice notice = {.count = link->striping.count, .is_offer = is_offer};
    for (int index = 1; index < notice.count; index++) {
        notice.lanes[index].endpoint = vb_ib_lane_endpoint(&link->lanes[index]);
        notice.lanes[index].terms = vb_ib_lane_terms(&link->lanes[index]);
    }
    return vb_ib_send_upkeep(link, VB_IB_STRIPING, &notice, sizeof notice);
}

bool vb_ib_stripe_post(struct vb_ib_link *link)
{
    struct vb_ib_striping *striping = &link->striping;
    if (striping->owes_offer && !send_notice(link, true))
        return false;
    striping->owes_offer = false;
    if (striping->owes_ready && !send_notice(link, false))
        return false;
    striping->owes_ready = false;
    if (striping->owes_trial && link->lane_count < striping->count) {
        struct vb_ib_lane *lane = &link->lanes[link->lane_count];
        if (!vb_ib_lane_has_room(lane))
            return false;
        // Counted, so that its completion is looked for even while the application computes.
        static struct vb_ib_completion trials;
        vb_ib_lane_post_flush(lane, VB_IB_FOR_TRIAL, &trials);
    }
    striping->owes_trial = false;
    return true;
}

void vb_ib_stripe_receive(struct vb_ib_link *link, const void *bytes)
{
    const struct notice *notice = bytes;
    struct vb_ib_striping *striping = &link->striping;
    if (link->failure)
        return;
    vb_ib_stripe_begin(link);
    striping->count = (int)vb_min(striping->count, notice->count);
    if (notice->is_offer) {
        for (int index = 1; index < striping->count; index++)
            if (!vb_ib_lane_connect_to(&link->lanes[index], &notice->lanes[index].endpoint,
                                       &notice->lanes[index].terms))
                vb_ib_stripe_give_up(link);
        striping->owes_ready = true;
    } else {
        striping->owes_trial = true;
    }
    vb_ib_link_wait(link);
}

void vb_ib_stripe_note_trial(struct vb_ib_link *link)
{
    link->lane_count++;
    link->striping.owes_trial = true;
    vb_ib_link_wait(link);
}
