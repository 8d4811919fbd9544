// How a group's ranks are spread over hosts. A host's leader is its lowest rank, and hosts are
// numbered in the order of their leaders.
#pragma once

#include "util/compiler.h"

struct vb_hosts {
    int count, ours;
    int *leaders;
    int local_rank, local_size;
    int *locals;          // The ranks on our host.
    bool are_consecutive; // Each host's ranks are.
    int *host_of;         // By rank; NULL if they are consecutive, or dealt to the hosts in turn.
};

// `label_of` gives numbers from 0, equal for ranks on the same host. NULL if all are on one host or
// each is alone on its own, where two levels gain nothing.
struct vb_hosts *vb_hosts_new(int rank, int size, int (*label_of)(const void *context, int rank),
                              const void *context);
void vb_hosts_free(struct vb_hosts *hosts);

int vb_host_of(const struct vb_hosts *hosts, int rank);

// The place of one of our host's ranks among them.
int vb_local_rank_of(const struct vb_hosts *hosts, int rank);
