#include "coll/state.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "coll/recent.h"
#include "util/memory.h"
#include "util/wrap.h"

static void forget(struct vb_comm *comm)
{
    struct vb_coll_state *state = comm->coll;
    vb_recent_forget(comm);
    vb_map_remove(&vb_coll_queues_of(comm->endpoint)->warnings, vb_key(comm->context));
    vb_shared_close(&state->shared);
    vb_hosts_clear(&state->layout.hosts);
    vb_hosts_clear(&state->layout.remote_hosts);
    free(state);
    comm->coll = NULL;
}

static int host_label(const void *group, int rank)
{
    return vb_directory_host_index(vb_group_peer_id(group, rank));
}

static struct vb_hosts hosts_of(const struct vb_comm_layout *layout, const struct vb_group *group,
                                int rank)
{
    if (layout->spans_jobs)
        return vb_hosts_assumed(rank, group->size);
    if (vb_boot.host_count == 1)
        return vb_hosts_in_blocks(rank, group->size, group->size);
    return vb_hosts_find(rank, group->size, host_label, group);
}

struct vb_coll_state *vb_coll_state_new(struct vb_comm *comm)
{
    vb_lock_process(); // For the directory of hosts.
    struct vb_coll_state *state = comm->coll = vb_alloc_apart(sizeof *state);
    vb_comm_at_release(comm, forget);
    for (int sequence = 0; sequence < VB_SEQUENCES; sequence++)
        state->next_numbers[sequence] = VB_BEFORE_WRAP(uint64_t);
    state->checks = vb_coll_is_checked(comm);
    struct vb_comm_layout *layout = &state->layout;
    *layout = (struct vb_comm_layout){.rank = comm->rank,
                                      .size = comm->size,
                                      .remote_size = comm->is_inter ? comm->remote_size : 0,
                                      .is_low = comm->is_low,
                                      .topology = comm->topology};
    // Hosts are known without asking only within one job.
    layout->spans_jobs =
        !vb_group_is_of_own_job(comm->group) || !vb_group_is_of_own_job(comm->remote);
    layout->hosts = hosts_of(layout, comm->group, comm->rank);
    if (comm->is_inter)
        layout->remote_hosts = hosts_of(layout, comm->remote, -1);
    if (comm->is_inter || comm->size == 1 || layout->spans_jobs)
        return state;
    layout->on_one_host = layout->hosts.count == 1;
    state->may_open_segment = layout->hosts.local_size > 1 && vb_transport_for(true)->is_local;
    return state;
}
