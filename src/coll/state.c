#include "coll/state.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/memory.h"
#include "util/setting_rules.h"
#include "util/wrap.h"

static void forget(struct vb_comm *comm)
{
    struct vb_coll_state *state = comm->coll;
    vb_shared_close(&state->shared);
    vb_hosts_free(state->hosts);
    free(state);
    comm->coll = NULL;
}

// Hosts are known without asking only within one job.
static bool is_of_our_job(const struct vb_group *group)
{
    if (!group->ids)
        return group->first < vb_boot.size &&
               vb_group_peer_id(group, group->size - 1) < vb_boot.size;
    for (int rank = 0; rank < group->size; rank++)
        if (group->ids[rank] >= vb_boot.size)
            return false;
    return true;
}

static int host_label(const void *group, int rank)
{
    return vb_directory_host_index(vb_group_peer_id(group, rank));
}

static bool is_on_one_host(const struct vb_group *group)
{
    for (int rank = 1; vb_boot.host_count > 1 && rank < group->size; rank++)
        if (host_label(group, rank) != host_label(group, 0))
            return false;
    return true;
}

struct vb_coll_state *vb_coll_state_of(struct vb_comm *comm)
{
    if (vb_likely(comm->coll))
        return comm->coll;
    struct vb_coll_state *state = comm->coll = VB_NEW(struct vb_coll_state);
    vb_comm_at_release(comm, forget);
    for (int sequence = 0; sequence < VB_SEQUENCES; sequence++)
        state->next_numbers[sequence] = VB_BEFORE_WRAP(uint64_t);
    state->spans_jobs = !is_of_our_job(comm->group) || !is_of_our_job(comm->remote);
    state->checks = vb_coll_is_checked(comm);
    if (comm->is_inter || comm->size == 1 || state->spans_jobs)
        return state;
    state->on_one_host = is_on_one_host(comm->group);
    if (!state->on_one_host)
        state->hosts = vb_hosts_new(comm->rank, comm->size, host_label, comm->group);
    bool has_neighbors = state->on_one_host || (state->hosts && state->hosts->local_size > 1);
    state->may_open_segment = has_neighbors && vb_transport_for(true)->is_local;
    return state;
}

struct vb_comm_layout vb_comm_layout_of(struct vb_comm *comm)
{
    const struct vb_coll_state *state = vb_coll_state_of(comm);
    return (struct vb_comm_layout){.rank = comm->rank,
                                   .size = comm->size,
                                   .remote_size = comm->is_inter ? comm->remote_size : 0,
                                   .is_low = comm->is_low,
                                   .on_one_host = state->on_one_host,
                                   .spans_jobs = state->spans_jobs,
                                   .hosts = state->hosts,
                                   .topology = comm->topology};
}

enum vb_algorithm vb_wanted_algorithm(struct vb_comm *comm, const struct vb_coll_call *call)
{
    const struct vb_coll_setting *setting = &vb_coll_settings[call->kind];
    if (setting->choice || !setting->rules || comm->is_inter)
        return vb_algorithm_lists[call->kind].algorithms[setting->choice];
    struct vb_comm_layout layout = vb_comm_layout_of(comm);
    if (layout.spans_jobs)
        return VB_AUTO;
    int hosts = layout.on_one_host ? 1 : layout.hosts ? layout.hosts->count : layout.size;
    int64_t measures[VB_MEASURES] = {vb_message_size(&layout, call), layout.size, hosts};
    return vb_algorithm_lists[call->kind].algorithms[vb_rules_choice(setting->rules, measures)];
}

enum vb_algorithm vb_exec_plan(struct vb_execution *exec, const struct vb_coll_call *call)
{
    struct vb_comm *comm = exec->active.comm;
    struct vb_comm_layout layout = vb_comm_layout_of(comm);
    return vb_plan(&exec->schedule, &layout, call, vb_wanted_algorithm(comm, call));
}
