#include "ib/pairing.h"
#include "ib/subnet.h"

bool vb_ib_rails_meet(const struct vb_ib_address *a, const struct vb_ib_address *b)
{
    return vb_ib_address_is_alike(a, b) &&
           (vb_ib_subnet_compare(a, b) == 0 || (a->is_routed && b->is_routed));
}

// Lower is better. Each process lists its nearest ports first. Two gateways may lead to networks
// that never meet, so a shared subnet goes before nearness.
static int cost_of(struct vb_ib_rail_pair pair, bool is_lower, bool crosses_router)
{
    int rank = pair.own + pair.theirs + (crosses_router ? 2 * VB_RDMA_RAILS_MAX : 0);
    return rank * VB_RDMA_RAILS_MAX + (is_lower ? pair.own : pair.theirs);
}

int vb_ib_pair_rails(const struct vb_ib_address *own, int own_count,
                     const struct vb_ib_address *theirs, int their_count, bool is_lower,
                     struct vb_ib_rail_pair *pairs)
{
    int count = 0;
    for (unsigned own_taken = 0, their_taken = 0;; count++) {
        int least = INT32_MAX;
        for (int at = 0; at < own_count * their_count; at++) {
            struct vb_ib_rail_pair pair = {at / their_count, at % their_count};
            const struct vb_ib_address *a = &own[pair.own], *b = &theirs[pair.theirs];
            int cost = cost_of(pair, is_lower, vb_ib_subnet_compare(a, b) != 0);
            if (!(own_taken >> pair.own & 1) && !(their_taken >> pair.theirs & 1) &&
                vb_ib_rails_meet(a, b) && cost < least) {
                least = cost;
                pairs[count] = pair;
            }
        }
        if (least == INT32_MAX)
            break;
        own_taken |= 1U << pairs[count].own;
        their_taken |= 1U << pairs[count].theirs;
    }
    if (count > 0)
        return count;
    // There may be a way that neither host shows, such as an InfiniBand router.
    for (; count < own_count && count < their_count; count++)
        pairs[count] = (struct vb_ib_rail_pair){count, count};
    return count;
}
