// Communicators over groups that the program gives.
#include "comm/make.h"
#include "comm/setup.h"
#include "util/diagnostic.h"

static int check_subset(struct vb_comm *comm, struct vb_group *group)
{
    int outsider = vb_group_first_outsider(group, comm->group);
    if (outsider != MPI_UNDEFINED)
        return vb_fail(MPI_ERR_GROUP, "rank %d of the group is not in %s.", outsider,
                       comm->is_inter ? "the local group" : vb_comm_text(comm).text);
    return MPI_SUCCESS;
}

int vb_comm_create(struct vb_comm *comm, struct vb_group *group, struct vb_comm **made)
{
    *made = NULL;
    int error = check_subset(comm, group);
    if (error)
        return error;
    bool member = group->rank != MPI_UNDEFINED;
    if (comm->is_inter)
        return vb_comm_split(comm, member ? &(struct vb_key){0, 0} : NULL, group->rank, made);
    uint64_t context;
    error = vb_comm_share_context(comm, &context);
    if (!error && member)
        *made = vb_comm_derive(comm, vb_group_retain(group), NULL, context);
    return error;
}

static int create_over_group(struct vb_setup setup, struct vb_group *group,
                             struct vb_errhandler *errhandler, struct vb_comm **made)
{
    *made = NULL;
    if (group->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    uint64_t context = group->rank == 0 ? vb_context_new() : 0;
    int error = vb_setup_bcast(setup, group, &context);
    if (error)
        return error;
    *made = vb_comm_new(group, NULL, errhandler);
    (*made)->is_programs = true;
    vb_comm_open(*made, context);
    return MPI_SUCCESS;
}

int vb_comm_create_group(struct vb_comm *comm, struct vb_group *group, int tag,
                         struct vb_comm **made)
{
    int error = check_subset(comm, group);
    if (error)
        return error;
    return create_over_group(vb_setup_in(comm, VB_SETUP_GROUP, tag), group, comm->errhandler, made);
}

int vb_comm_create_from_group(struct vb_group *group, const char *tag,
                              struct vb_errhandler *errhandler, struct vb_comm **made)
{
    return create_over_group(vb_setup_named(tag, VB_SETUP_GROUP), group, errhandler, made);
}
