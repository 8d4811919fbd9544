// How a group's ranks are spread over hosts. A host's leader is its lowest rank, and hosts are
// numbered in the order of their leaders. Host order is that of the hosts, then of their ranks.
//
// Ranks that are consecutive on each host, or dealt to the hosts in equal blocks, are found by
// formulas. Any other placement keeps the leaders and our own host's ranks.
#pragma once

#include "util/compiler.h"

// Gives numbers from 0, equal for ranks on the same host.
typedef int vb_host_labeller(const void *context, int rank);

// Consecutive hosts with equally many ranks.
struct vb_host_run {
    int first_host, first_position, each;
};

struct vb_hosts {
    int size, count;
    int largest;                      // The most ranks on one host.
    int ours, local_rank, local_size; // `ours` is -1 for a group that we are not in.
    bool are_consecutive;             // Each host's ranks are.
    bool are_assumed;                 // The real hosts are unknown; see vb_hosts_assumed().

    int dealt; // How many ranks a host gets in its turn, or 0.
    int run_count;
    struct vb_host_run first_runs[3], *more_runs;
    struct vb_irregular_hosts *irregular;
    const int *listed; // See vb_hosts_listed().
};

// `rank` is ours, or -1. The context must last until vb_hosts_clear().
struct vb_hosts vb_hosts_find(int rank, int size, vb_host_labeller *label_of, const void *context);
void vb_hosts_clear(struct vb_hosts *hosts);

// These two need no clearing. The second is for a group of several jobs: blocks of ranks, which
// bound the peers of a collective as real hosts do.
struct vb_hosts vb_hosts_in_blocks(int rank, int size, int each);
struct vb_hosts vb_hosts_assumed(int rank, int size);

// False if all are on one host or each is alone on its own, where two levels gain nothing.
static inline bool vb_hosts_have_levels(const struct vb_hosts *hosts)
{
    return hosts->count > 1 && hosts->count < hosts->size;
}

int vb_host_of(const struct vb_hosts *hosts, int rank);

// How many ranks the hosts before this one have. It may be `count`.
int vb_host_position(const struct vb_hosts *hosts, int host);

static inline int vb_host_size(const struct vb_hosts *hosts, int host)
{
    return vb_host_position(hosts, host + 1) - vb_host_position(hosts, host);
}

// A host's ranks ascend. With an irregular placement, those of other hosts than ours, except
// their leaders, are known only to vb_hosts_listed().
int vb_host_member(const struct vb_hosts *hosts, int host, int index);

// A copy that knows every host's ranks and needs no clearing. An irregular placement takes `room`
// for `size` ranks.
struct vb_hosts vb_hosts_listed(const struct vb_hosts *hosts, int *room);

static inline int vb_host_leader(const struct vb_hosts *hosts, int host)
{
    return vb_host_member(hosts, host, 0);
}

static inline int vb_local_member(const struct vb_hosts *hosts, int index)
{
    return vb_host_member(hosts, hosts->ours, index);
}

// The place of one of our host's ranks among them.
int vb_local_rank_of(const struct vb_hosts *hosts, int rank);
