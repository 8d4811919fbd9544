// Both ends pair their rails alike, and by subnet wherever they have one in common.
//
// build: unit
// run: on=host
#include "ib/pairing.h"
#include "ib/subnet.h"
#include "support/check.h"
#include "support/random.h"

struct end {
    struct vb_ib_address rails[VB_RDMA_RAILS_MAX];
    int subnets[VB_RDMA_RAILS_MAX], count;
};

// The subnets are /23, so that hosts in one differ within a byte of its prefix.
static struct end random_end(struct rng *rng)
{
    struct end end = {.count = (int)rng_between(rng, 1, VB_RDMA_RAILS_MAX)};
    bool has_gateways = rng_one_in(rng, 2);
    for (int at = 0; at < end.count; at++) {
        end.subnets[at] = (int)rng_below(rng, 5);
        end.rails[at] = (struct vb_ib_address){.gid = {[10] = 0xff,
                                                       0xff,
                                                       198,
                                                       18,
                                                       2 * end.subnets[at] + rng_below(rng, 2),
                                                       rng_below(rng, 256)},
                                               .pkey = rng_one_in(rng, 10) ? 0x8001 : 0xffff,
                                               .gid_type = IBV_GID_TYPE_ROCE_V2,
                                               .is_routed = has_gateways && !rng_one_in(rng, 4),
                                               .prefix_bits = 96 + 23};
    }
    return end;
}

static bool meet(const struct end *a, int own, const struct end *b, int theirs)
{
    return a->rails[own].pkey == b->rails[theirs].pkey &&
           (a->subnets[own] == b->subnets[theirs] ||
            (a->rails[own].is_routed && b->rails[theirs].is_routed));
}

static void check_pair_of_ends(const struct end *a, const struct end *b)
{
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX], mirrored[VB_RDMA_RAILS_MAX];
    int count = vb_ib_pair_rails(a->rails, a->count, b->rails, b->count, true, pairs);
    CHECK_GE(count, 1);
    CHECK_EQ(vb_ib_pair_rails(b->rails, b->count, a->rails, a->count, false, mirrored), count);
    bool own_used[VB_RDMA_RAILS_MAX] = {0}, theirs_used[VB_RDMA_RAILS_MAX] = {0};
    bool is_by_subnet = meet(a, pairs[0].own, b, pairs[0].theirs);
    for (int at = 0; at < count; at++) {
        CHECK(pairs[at].own == mirrored[at].theirs && pairs[at].theirs == mirrored[at].own);
        CHECK(!own_used[pairs[at].own] && !theirs_used[pairs[at].theirs]);
        own_used[pairs[at].own] = theirs_used[pairs[at].theirs] = true;
        CHECK(is_by_subnet ? meet(a, pairs[at].own, b, pairs[at].theirs)
                           : pairs[at].own == at && pairs[at].theirs == at);
    }
    bool is_first_routed = a->subnets[pairs[0].own] != b->subnets[pairs[0].theirs];
    for (int own = 0; own < a->count; own++)
        for (int theirs = 0; theirs < b->count; theirs++)
            if (meet(a, own, b, theirs)) {
                CHECK(is_by_subnet && (own_used[own] || theirs_used[theirs]));
                bool is_routed = a->subnets[own] != b->subnets[theirs];
                CHECK_LE(is_first_routed, is_routed);
                if (is_first_routed == is_routed)
                    CHECK_LE(pairs[0].own + pairs[0].theirs, own + theirs);
            }
    // What the adapter's atomics rely on.
    if (vb_ib_network_hash(a->rails, a->count) == vb_ib_network_hash(b->rails, b->count))
        CHECK(is_by_subnet && pairs[0].own == 0 && pairs[0].theirs == 0);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    for (int round = 0; round < 20000; round++) {
        test_case("round %d", round);
        struct end a = random_end(&rng), b = random_end(&rng);
        check_pair_of_ends(&a, &b);
    }
    return 0;
}
