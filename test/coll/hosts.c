// Hosts, leaders and local ranks are found for any placement, and the regular ones take no heap.
//
// build: unit
// run: on=host
#include "coll/hosts.h"
#include "support/check.h"
#include "support/random.h"

#define MOST 40

enum placement { CONSECUTIVE, DEALT, NEARLY_DEALT, RANDOM, PLACEMENTS };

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
    struct vb_hosts hosts = vb_hosts_find(rank, size, label_of, labels);
    int room[MOST], position = 0, largest = 0;
    struct vb_hosts listed = vb_hosts_listed(&hosts, room);
    CHECK_EQ(vb_hosts_have_levels(&hosts), count > 1 && count < size);
    CHECK(!is_regular || (!hosts.irregular && !hosts.more_runs));
    CHECK_EQ(hosts.are_consecutive, changes == count - 1);
    CHECK_EQ(hosts.count, count);
    for (int host = 0; host < count; host++) {
        int host_size = ranks_below_with(labels, size, labels[leaders[host]]);
        CHECK_EQ(vb_host_leader(&hosts, host), leaders[host]);
        CHECK_EQ(vb_host_position(&hosts, host), position);
        CHECK_EQ(vb_host_size(&hosts, host), host_size);
        position += host_size;
        largest = (int)vb_max(largest, host_size);
    }
    CHECK_EQ(hosts.largest, largest);
    for (int other = 0; other < size; other++) {
        int host = vb_host_of(&hosts, other),
            index = ranks_below_with(labels, other, labels[other]);
        CHECK_EQ(labels[leaders[host]], labels[other]);
        CHECK_EQ(vb_host_member(&listed, host, index), other);
        CHECK_EQ(host == hosts.ours, rank >= 0 && labels[other] == labels[rank]);
        if (host != hosts.ours)
            continue;
        CHECK_EQ(hosts.local_size, vb_host_size(&hosts, host));
        CHECK_EQ(hosts.local_rank == index, other == rank);
        CHECK_EQ(vb_local_rank_of(&hosts, other), index);
        CHECK_EQ(vb_local_member(&hosts, index), other);
    }
    vb_hosts_clear(&hosts);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    for (int round = 0; round < 6000; round++) {
        int size = (int)rng_between(&rng, 1, MOST), width = (int)rng_between(&rng, 1, 8);
        int labels[MOST], placement = round % PLACEMENTS, block = (int)rng_between(&rng, 1, 4);
        for (int rank = 0; rank < size; rank++)
            labels[rank] = MOST - (placement == CONSECUTIVE ? (rank + block - 1) / width
                                   : placement == RANDOM    ? (int)rng_below(&rng, width)
                                                            : rank / block % width);
        if (placement == NEARLY_DEALT)
            labels[rng_below(&rng, size)] = MOST - (int)rng_below(&rng, width + 1);
        test_case("placement %d of %d ranks, width %d", placement, size, width);
        check_placement(labels, size, (int)rng_below(&rng, size + 1) - 1, placement <= DEALT);
    }
    return 0;
}
