// The schedules of an endpoint's last few small blocking calls. Solvers repeat such calls with the
// same arguments, and planning one costs a third of all that it does.
#pragma once

#include "coll/choose.h"
#include "coll/schedule.h"

// All that a schedule depends on. It has no padding.
struct vb_plan_key {
    struct vb_comm *comm;
    struct vb_shared_coll *shared;
    struct vb_coll_call call;
    enum vb_algorithm wanted;
    int radix;
    int64_t flat_ranks;
};

// Lends the schedule for that call, and gives its algorithm; or gives VB_AUTO if there is none.
enum vb_algorithm vb_recent_take(const struct vb_plan_key *key, struct vb_schedule *schedule);

// Takes over a schedule that has run, and clears it if it is not worth keeping.
void vb_recent_keep(const struct vb_plan_key *key, enum vb_algorithm algorithm,
                    struct vb_schedule *schedule);

void vb_recent_forget(struct vb_comm *comm);
