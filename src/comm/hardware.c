// Splitting by host, by hardware resource and by process set.
#include "boot/directory.h"
#include "boot/place.h"
#include "coll/coll.h"
#include "comm/make.h"
#include "comm/session.h"
#include "dt/op.h"
#include "util/diagnostic.h"
#include <stdio.h>
#include <string.h>

#define MOST_LEVELS 16

static const char resource_key[] = "mpi_hw_resource_type";

struct resource_name {
    char text[64];
};

static struct resource_name name_of_level(int level)
{
    struct resource_name name;
    snprintf(name.text, sizeof name.text, "hwloc://%s", vb_place_kind(level));
    return name;
}

// A negative index stays out.
static int split_within_host(struct vb_comm *comm, int index, int key, struct vb_comm **made)
{
    struct vb_key color = {vb_own_address.host, (uint64_t)index};
    return vb_comm_split(comm, index >= 0 ? &color : NULL, key, made);
}

int vb_comm_split_by_host(struct vb_comm *comm, int key, struct vb_comm **made)
{
    return split_within_host(comm, 0, key, made);
}

static int split_guided(struct vb_comm *comm, const char *kind, int key, struct vb_comm **made)
{
    if (kind && strcmp(kind, "mpi_shared_memory") == 0)
        return vb_comm_split_by_host(comm, key, made);
    return split_within_host(comm, kind ? vb_place_index(kind) : -1, key, made);
}

static int split_by_process_set(struct vb_comm *comm, const char *name, int key,
                                struct vb_comm **made)
{
    struct vb_group *set = comm->session ? vb_process_set(comm->session, name) : NULL;
    struct vb_key color = {0};
    if (set) {
        struct vb_name first = vb_directory_name(vb_group_peer_id(set, 0));
        color = (struct vb_key){first.job, (uint64_t)first.rank};
    }
    vb_group_release(set);
    return vb_comm_split(comm, set ? &color : NULL, key, made);
}

// Splits by the largest kind of resource that does not hold all the ranks.
static int split_unguided(struct vb_comm *comm, int key, struct vb_info *info,
                          struct vb_comm **made)
{
    // With its complement, a maximum tells whether all gave the same. Level 0 is the whole host.
    int64_t own[2][MOST_LEVELS] = {{(int64_t)vb_own_address.host}}, most[2][MOST_LEVELS];
    for (int level = 1; level < MOST_LEVELS && vb_place_kind(level); level++)
        own[0][level] = vb_place_index(vb_place_kind(level));
    for (int level = 0; level < MOST_LEVELS; level++)
        own[1][level] = ~own[0][level];
    int error = vb_allreduce(own, most, 2 * MOST_LEVELS, vb_type_of(MPI_INT64_T),
                             vb_op_with_id(VB_OP_MAX), comm);
    int level = 0;
    while (!error && level < MOST_LEVELS && most[0][level] == ~most[1][level])
        level++;
    if (error || level == MOST_LEVELS)
        return error;
    error = split_within_host(comm, level ? (int)own[0][level] : 0, key, made);
    if (*made && info && !vb_object_is_predefined(&info->object))
        vb_info_set(info, resource_key, name_of_level(level).text);
    return error;
}

// Whatever the type, the first collective is one split, which those that stay out join too.
int vb_comm_split_type(struct vb_comm *comm, int type, int key, struct vb_info *info,
                       struct vb_comm **made)
{
    const char *kind = vb_info_get(info, resource_key), *set = vb_info_get(info, "mpi_pset_name");
    *made = NULL;
    switch (type) {
    case MPI_UNDEFINED:
        return vb_comm_split(comm, NULL, key, made);
    case MPI_COMM_TYPE_SHARED:
        return vb_comm_split_by_host(comm, key, made);
    case MPI_COMM_TYPE_HW_GUIDED:
        return split_guided(comm, kind, key, made);
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        if (kind && set)
            return vb_fail(MPI_ERR_INFO, "the info object has both %s and mpi_pset_name. Give one.",
                           resource_key);
        return set ? split_by_process_set(comm, set, key, made)
                   : split_guided(comm, kind, key, made);
    case MPI_COMM_TYPE_HW_UNGUIDED: {
        struct vb_comm *willing;
        int error = vb_comm_split(comm, &(struct vb_key){0, 0}, comm->rank, &willing);
        if (!willing)
            return error;
        if (!willing->is_inter)
            error = split_unguided(willing, key, info, made);
        vb_comm_release(willing);
        return error;
    }
    default:
        return vb_fail(MPI_ERR_ARG, "%d is no split type. Use an MPI_COMM_TYPE_ constant.", type);
    }
}

struct vb_info *vb_hardware_info(void)
{
    struct vb_info *info = vb_info_new();
    for (int level = 0; vb_place_kind(level); level++)
        vb_info_set(info, name_of_level(level).text,
                    vb_place_index(vb_place_kind(level)) >= 0 ? "true" : "false");
    return info;
}
