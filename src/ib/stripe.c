// Adds lanes on further rails, and further paths on each. Each end tells its rails, offers its
// queue pairs, says when it has connected them, and then tries each with a read: two ports may well
// be on networks that do not meet. If anything fails, the link goes on with the lanes before it.
#include "boot/boot.h"
#include "ib/packet.h"
#include "ib/pairing.h"
#include <string.h>

enum step { RAILS, OFFER, READY, TRIAL };

struct notice {
    int32_t step;
    int32_t count; // Of rails; later of lanes, the first included.
    union {
        struct {
            struct vb_ib_address rails[VB_RDMA_RAILS_MAX];
            int32_t stripe_count;
        };
        struct {
            struct vb_ib_endpoint endpoint;
            struct vb_ib_terms terms;
        } lanes[VB_IB_LANES_MAX];
    };
};

void vb_ib_stripe_give_up(const struct vb_ib_lane *lane)
{
    vb_warn_once("large messages to %s are not striped over %s: %s Set VERBATIM_IB_RAILS=1 to "
                 "accept this, or list ports that reach each other in VERBATIM_IB_DEVICES.",
                 vb_peer_text(lane->link->peer).text, lane->rail->port.name, vb_failure());
    lane->link->striping.count = (int)vb_min(lane->link->striping.count, lane->index);
}

static void owe(struct vb_ib_link *link, enum step step)
{
    link->striping.owed |= 1U << step;
    vb_ib_link_wait(link);
}

void vb_ib_stripe_begin(struct vb_ib_link *link)
{
    if (link->striping.has_begun)
        return;
    link->striping.has_begun = true;
    if (vb_ib_can_stripe() && link->lanes[0].terms.can_stripe && link->peer->id != vb_boot.rank)
        owe(link, RAILS);
}

// The first lane's pair, and then the best of those that share no rail with it.
static int choose_pairs(const struct vb_ib_link *link, const struct notice *theirs,
                        struct vb_ib_rail_pair *chosen)
{
    struct vb_ib_address own[VB_RDMA_RAILS_MAX];
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX];
    int pair_count = vb_ib_pair_rails(own, vb_ib_list_addresses(own), theirs->rails, theirs->count,
                                      vb_ib_is_lower_end(link), pairs);
    int count = 1, most = (int)vb_min(vb_ib.stripe_count, theirs->stripe_count);
    chosen[0] = (struct vb_ib_rail_pair){link->lanes[0].rail->index, link->lanes[0].terms.rail};
    for (int at = 0; at < pair_count && count < most; at++)
        if (pairs[at].own != chosen[0].own && pairs[at].theirs != chosen[0].theirs)
            chosen[count++] = pairs[at];
    return count;
}

static void open_lanes(struct vb_ib_link *link, const struct notice *theirs)
{
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX];
    int pair_count = choose_pairs(link, theirs, pairs), count = 0;
    for (int at = 0; at < pair_count; at++) {
        struct vb_ib_rail *rail = &vb_ib.rails[pairs[at].own];
        int64_t paths =
            vb_min(rail->port.address.path_count, theirs->rails[pairs[at].theirs].path_count);
        paths = vb_min(paths, (VB_IB_LANES_MAX - 1) / pair_count);
        // A bond gives its links to queue pairs in the order in which they are made. The first lane
        // is far older, so it is not counted among several paths.
        for (int64_t left = paths + (at == 0 && paths > 1); left > 0; left--)
            link->lanes[count++].rail = rail;
    }
    link->striping.count = count;
    for (int index = 1; index < link->striping.count; index++)
        if (!vb_ib_lane_open(&link->lanes[index]))
            vb_ib_stripe_give_up(&link->lanes[index]);
}

static bool send_notice(struct vb_ib_link *link, enum step step)
{
    struct notice notice;
    memset(&notice, 0, sizeof notice);
    notice.step = step;
    notice.count = link->striping.count;
    if (step == RAILS) {
        notice.count = vb_ib_list_addresses(notice.rails);
        notice.stripe_count = vb_ib.stripe_count;
    }
    for (int index = 1; step == OFFER && index < notice.count; index++) {
        notice.lanes[index].endpoint = vb_ib_lane_endpoint(&link->lanes[index]);
        notice.lanes[index].terms = vb_ib_lane_terms(&link->lanes[index]);
    }
    return vb_ib_send_upkeep(link, VB_IB_STRIPING, &notice, sizeof notice);
}

static bool try_next_lane(struct vb_ib_link *link)
{
    if (link->lane_count >= link->striping.count)
        return true;
    struct vb_ib_lane *lane = &link->lanes[link->lane_count];
    if (!vb_ib_lane_has_room(lane))
        return false;
    // Counted, so that its completion is looked for even while the application computes.
    static struct vb_rdma_completion trials;
    vb_ib_lane_post_flush(lane, VB_IB_FOR_TRIAL, &trials);
    return true;
}

bool vb_ib_stripe_post(struct vb_ib_link *link)
{
    for (unsigned *owed = &link->striping.owed; *owed; *owed &= *owed - 1) {
        enum step step = __builtin_ctz(*owed);
        if (!(step == TRIAL ? try_next_lane(link) : send_notice(link, step)))
            return false;
    }
    return true;
}

void vb_ib_stripe_receive(struct vb_ib_link *link, const void *bytes)
{
    const struct notice *notice = bytes;
    struct vb_ib_striping *striping = &link->striping;
    if (link->failure)
        return;
    vb_ib_stripe_begin(link);
    if (notice->step == RAILS)
        open_lanes(link, notice);
    else
        striping->count = (int)vb_min(striping->count, notice->count);
    for (int index = 1; notice->step == OFFER && index < striping->count; index++)
        if (!vb_ib_lane_connect_to(&link->lanes[index], &notice->lanes[index].endpoint,
                                   &notice->lanes[index].terms))
            vb_ib_stripe_give_up(&link->lanes[index]);
    owe(link, notice->step + 1);
}

void vb_ib_stripe_note_trial(struct vb_ib_link *link)
{
    link->lane_count++;
    owe(link, TRIAL);
}
