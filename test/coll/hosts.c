// Hosts, leaders and local ranks are found for any placement, and the regular ones keep no array by
// rank.
//
// build: unit
// run: on=host
#include "coll/hosts.h"
#include "support/check.h"
#include "support/random.h"

#define MOST 40

enum placement { CONSECUTIVE, CYCLIC, RANDOM, PLACEMENTS };

static int label_of(const void *labels, int rank)
{
    return ((const int *)labels)[rank];
}

static int ranks_below_with(const int *labels, int end, int label)
{
    int count = 0;
    for (int rank = 0; rank < end; rank++)
        count += labels[rank] == label;
    return count;
}

static void check_placement(const int *labels, int size, int rank, bool is_regular)
{
    int leaders[MOST] = {0}, count = 0, changes = 0;
    for (int other = 0; other < size; other++) {
        if (ranks_below_with(labels, other, labels[other]) == 0)
            leaders[count++] = other;
        changes += other > 0 && labels[other] != labels[other - 1];
    }
    struct vb_hosts *hosts = vb_hosts_new(rank, size, label_of, labels);
    CHECK_EQ(hosts != NULL, count > 1 && count < size);
    if (!hosts)
        return;
    CHECK(!is_regular || !hosts->host_of);
    CHECK_EQ(hosts->are_consecutive, changes == count - 1);
    CHECK_EQ(hosts->count, count);
    CHECK_BYTES(hosts->leaders, leaders, count * sizeof(int));
    CHECK_EQ(hosts->ours, vb_host_of(hosts, rank));
    CHECK_EQ(hosts->local_size, ranks_below_with(labels, size, labels[rank]));
    CHECK_EQ(hosts->local_rank, ranks_below_with(labels, rank, labels[rank]));
    for (int other = 0; other < size; other++) {
        CHECK_EQ(labels[leaders[vb_host_of(hosts, other)]], labels[other]);
        if (labels[other] == labels[rank])
            CHECK_EQ(hosts->locals[vb_local_rank_of(hosts, other)], other);
    }
    vb_hosts_free(hosts);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    for (int round = 0; round < 3000; round++) {
        int size = (int)rng_between(&rng, 1, MOST), width = (int)rng_between(&rng, 1, 8);
        int labels[MOST], placement = round % PLACEMENTS;
        for (int rank = 0; rank < size; rank++)
            labels[rank] = MOST - (placement == CONSECUTIVE ? rank / width
                                   : placement == CYCLIC    ? rank % width
                                                            : (int)rng_below(&rng, width));
        test_case("placement %d of %d ranks, width %d", placement, size, width);
        check_placement(labels, size, (int)rng_below(&rng, size), placement != RANDOM);
    }
    return 0;
}
