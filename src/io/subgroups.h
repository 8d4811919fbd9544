// A file's ranks, cut into subgroups for two-phase access. They are taken in the order of their
// hosts, so where hosts are equally full a subgroup is a host, or a few small ones.
#pragma once

#include "core/comm.h"

struct vb_subgroups {
    int count;
    int width;                 // How many ranks each has. The last has those left over too.
    int ours, place, size;     // This rank's, its place there, and how many that has.
    struct vb_int_list *order; // The ranks in that order; NULL if there is one subgroup.
};

// It does not communicate.
struct vb_subgroups vb_subgroups_find(struct vb_comm *comm);

static inline int vb_subgroup_rank(const struct vb_subgroups *subgroups, int subgroup, int place)
{
    return subgroups->order ? vb_int_list_at(subgroups->order, subgroup * subgroups->width + place)
                            : place;
}
