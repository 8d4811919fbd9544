// Making and merging intercommunicators.
#include "coll/coll.h"
#include "comm/leaders.h"
#include "comm/make.h"
#include "dt/op.h"
#include "util/diagnostic.h"

static int check_leader(const char *which, int leader, const struct vb_group *group)
{
    if (leader < 0 || leader >= group->size)
        return vb_fail(MPI_ERR_RANK, "%s is %d, but the ranks go from 0 to %d.", which, leader,
                       group->size - 1);
    return MPI_SUCCESS;
}

static struct vb_contact contact_to(struct vb_group *group, int rank, struct vb_setup setup,
                                    struct vb_group *own_group)
{
    int error = check_leader("remote_leader", rank, group);
    if (error)
        return (struct vb_contact){.error = error};
    int id = vb_group_peer_id(group, rank);
    if (vb_group_rank_of(own_group, id) != MPI_UNDEFINED)
        error = vb_fail(MPI_ERR_RANK,
                        "remote_leader %d is in the local group. The groups of an "
                        "intercommunicator must be disjoint.",
                        rank);
    return (struct vb_contact){error, id, setup};
}

int vb_intercomm_create(struct vb_comm *local, int leader, struct vb_comm *peers, int remote_leader,
                        int tag, struct vb_comm **made)
{
    struct vb_contact contact = {.error = check_leader("local_leader", leader, local->group)};
    if (contact.error)
        return contact.error;
    if (local->rank == leader && !peers)
        contact.error = vb_fail(MPI_ERR_COMM, "the leader's peer_comm is no communicator.");
    else if (local->rank == leader)
        contact = contact_to(peers->remote, remote_leader,
                             vb_setup_in(peers, VB_SETUP_LEADERS, tag), local->group);
    return vb_leaders_connect(local, leader, contact, made);
}

int vb_intercomm_create_from_groups(struct vb_group *group, int leader, struct vb_group *remote,
                                    int remote_leader, const char *tag,
                                    struct vb_errhandler *errhandler, struct vb_comm **made)
{
    *made = NULL;
    if (group->size == 0 || remote == &vb_group_empty)
        return MPI_SUCCESS;
    if (group->rank == MPI_UNDEFINED)
        return vb_fail(MPI_ERR_GROUP, "this process is not in local_group.");
    struct vb_comm *local;
    int error = check_leader("local_leader", leader, group);
    if (!error)
        error = vb_comm_create_from_group(group, tag, errhandler, &local);
    if (error)
        return error;
    struct vb_contact contact = {0};
    if (group->rank == leader && !remote)
        contact.error = vb_fail(MPI_ERR_GROUP, "the leader's remote_group is no group.");
    else if (group->rank == leader)
        contact = contact_to(remote, remote_leader, vb_setup_named(tag, VB_SETUP_LEADERS), group);
    error = vb_leaders_connect(local, leader, contact, made);
    vb_comm_release(local);
    return error;
}

int vb_intercomm_merge(struct vb_comm *comm, bool high, struct vb_comm **made)
{
    *made = NULL;
    uint8_t ours = high, theirs = 0;
    uint64_t context;
    int error = vb_allreduce(&ours, &theirs, 1, vb_type_byte, vb_op_with_id(VB_OP_BOR), comm);
    int shared = vb_comm_share_context(comm, &context);
    if (error || shared)
        return shared ? shared : error;
    bool first = ours != theirs ? !high : comm->is_low;
    struct vb_group *both = first ? vb_group_union(comm->group, comm->remote)
                                  : vb_group_union(comm->remote, comm->group);
    *made = vb_comm_derive(comm, both, NULL, context);
    return MPI_SUCCESS;
}
