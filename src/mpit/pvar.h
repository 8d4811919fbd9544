// The list of performance variables, made from the counters.
#pragma once

#include "core/comm.h"

struct vb_pvar {
    char *name, *help;
    int var_class;
    const struct vb_counter *counter;                      // NULL if it is bound to a communicator,
    struct vb_gauge *(*gauge)(struct vb_comm *);           // in which case this finds its gauge,
    uint64_t (*of_rank)(const struct vb_comm *, int rank); // or it has a value for each rank.
};

const struct vb_pvar *vb_pvar_at(size_t index);

// A level always runs, and cannot be written. All others are each session's own.
static inline bool vb_pvar_is_level(const struct vb_pvar *pvar)
{
    return pvar->var_class == MPI_T_PVAR_CLASS_LEVEL;
}
