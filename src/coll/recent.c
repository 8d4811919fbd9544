#include "coll/recent.h"
#include "coll/queues.h"
#include "core/comm.h"

#define PLANS 4
// Beyond these, planning is lost in the rest, and the memory would be missed.
#define MOST_STEPS 64
#define MOST_SCRATCH (16 * VB_KIB)

struct vb_recent_plans {
    struct recent_plan {
        struct vb_plan_key key;
        struct vb_schedule schedule;
        enum vb_algorithm algorithm; // VB_AUTO while it holds none.
    } all[PLANS];
    unsigned evictions;
};

static inline struct vb_recent_plans *plans_of(struct vb_comm *comm)
{
    struct vb_coll_queues *queues = vb_coll_queues_of(comm->endpoint);
    if (vb_unlikely(!queues->recent))
        queues->recent = vb_alloc_zeroed(1, sizeof *queues->recent);
    return queues->recent;
}

enum vb_algorithm vb_recent_take(const struct vb_plan_key *key, struct vb_schedule *schedule)
{
    struct vb_recent_plans *plans = plans_of(key->comm);
    for (struct recent_plan *plan = plans->all; plan < plans->all + PLANS; plan++) {
        enum vb_algorithm algorithm = plan->algorithm;
        if (algorithm && plan->key.call.receive.buffer == key->call.receive.buffer &&
            memcmp(&plan->key, key, sizeof *key) == 0) {
            *schedule = plan->schedule;
            plan->algorithm = VB_AUTO;
            return algorithm;
        }
    }
    return VB_AUTO;
}

// An array may change, and another object may come to have a freed one's address.
static bool is_constant(const struct vb_blocks *blocks)
{
    return !blocks->counts && (!blocks->type || vb_type_is_element(blocks->type));
}

static void drop(struct recent_plan *plan)
{
    if (plan->algorithm)
        vb_schedule_clear(&plan->schedule);
    plan->algorithm = VB_AUTO;
}

void vb_recent_keep(const struct vb_plan_key *key, enum vb_algorithm algorithm,
                    struct vb_schedule *schedule)
{
    const struct vb_coll_call *call = &key->call;
    if (!is_constant(&call->send) || !is_constant(&call->receive) ||
        (schedule->op && vb_op_is_user(schedule->op)) || schedule->count > MOST_STEPS ||
        schedule->scratch_bytes > MOST_SCRATCH || schedule->out_of_memory ||
        schedule->learns_sizes) {
        vb_schedule_clear(schedule);
        return;
    }
    struct vb_recent_plans *plans = plans_of(key->comm);
    struct recent_plan *plan = plans->all;
    while (plan < plans->all + PLANS && plan->algorithm)
        plan++;
    if (plan == plans->all + PLANS)
        drop(plan = &plans->all[plans->evictions++ % PLANS]);
    plan->key = *key;
    plan->schedule = *schedule;
    plan->algorithm = algorithm;
}

void vb_recent_forget(struct vb_comm *comm)
{
    struct vb_recent_plans *plans = plans_of(comm);
    for (struct recent_plan *plan = plans->all; plan < plans->all + PLANS; plan++)
        if (plan->key.comm == comm)
            drop(plan);
}
