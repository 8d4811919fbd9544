// Communicators.
#include "comm/make.h"
#include "generated/communicators.h"
#include "util/diagnostic.h"
#include <stdio.h>
#include <string.h>

static int check_inter(const struct vb_comm *comm)
{
    if (!comm->is_inter)
        return vb_fail(MPI_ERR_COMM, "%s is no intercommunicator.", vb_comm_text(comm).text);
    return MPI_SUCCESS;
}

int vb_api_comm_remote_size(struct vb_comm *comm, int *size)
{
    *size = comm->remote_size;
    return check_inter(comm);
}

int vb_api_comm_remote_group(struct vb_comm *comm, struct vb_group **group)
{
    *group = comm->is_inter ? vb_group_retain(comm->remote) : NULL;
    return check_inter(comm);
}

int vb_api_comm_compare(struct vb_comm *comm1, struct vb_comm *comm2, int *result)
{
    if (comm1 == comm2 || comm1->is_inter != comm2->is_inter) {
        *result = comm1 == comm2 ? MPI_IDENT : MPI_UNEQUAL;
        return MPI_SUCCESS;
    }
    _Static_assert(MPI_IDENT < MPI_SIMILAR && MPI_SIMILAR < MPI_UNEQUAL, "the worse one counts");
    int groups = (int)vb_max(vb_group_compare(comm1->group, comm2->group),
                             vb_group_compare(comm1->remote, comm2->remote));
    *result = groups == MPI_IDENT ? MPI_CONGRUENT : groups;
    return MPI_SUCCESS;
}

int vb_api_comm_get_name(struct vb_comm *comm, char *comm_name, int *resultlen)
{
    const char *name = comm ? comm->name : "MPI_COMM_NULL";
    *resultlen = sprintf(comm_name, "%s", name ? name : "");
    return MPI_SUCCESS;
}

int vb_api_comm_split(struct vb_comm *comm, int color, int key, struct vb_comm **newcomm)
{
    struct vb_key wide = vb_key((uint64_t)color);
    return vb_comm_split(comm, color == MPI_UNDEFINED ? NULL : &wide, key, newcomm);
}

static int check_string_tag(const char *tag, const struct vb_errhandler *errhandler)
{
    if (strlen(tag) >= MPI_MAX_STRINGTAG_LEN)
        return vb_fail(MPI_ERR_ARG, "stringtag has %zu characters, but at most %d are allowed.",
                       strlen(tag), MPI_MAX_STRINGTAG_LEN - 1);
    return vb_errhandler_check(errhandler, VB_KIND_COMM);
}

int vb_api_comm_create_from_group(struct vb_group *group, const char *stringtag,
                                  struct vb_info *info, struct vb_errhandler *errhandler,
                                  struct vb_comm **newcomm)
{
    int error = check_string_tag(stringtag, errhandler);
    if (!error)
        error = vb_comm_create_from_group(group, stringtag, errhandler, newcomm);
    return vb_comm_with_hints(error, newcomm, info);
}

int vb_api_intercomm_create_from_groups(struct vb_group *local_group, int local_leader,
                                        struct vb_group *remote_group, int remote_leader,
                                        const char *stringtag, struct vb_info *info,
                                        struct vb_errhandler *errhandler,
                                        struct vb_comm **newintercomm)
{
    int error = check_string_tag(stringtag, errhandler);
    if (!error)
        error = vb_intercomm_create_from_groups(local_group, local_leader, remote_group,
                                                remote_leader, stringtag, errhandler, newintercomm);
    return vb_comm_with_hints(error, newintercomm, info);
}

int vb_api_intercomm_merge(struct vb_comm *intercomm, int high, struct vb_comm **newintracomm)
{
    int error = check_inter(intercomm);
    return error ? error : vb_intercomm_merge(intercomm, high, newintracomm);
}
