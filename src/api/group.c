// Groups.
#include "core/group.h"
#include "generated/groups.h"
#include "util/diagnostic.h"

static int combine(struct vb_group *(*operation)(struct vb_group *, struct vb_group *),
                   struct vb_group *a, struct vb_group *b, struct vb_group **made)
{
    if (a->size && b->size && a->session != b->session)
        return vb_fail(MPI_ERR_GROUP, "the groups come from different sessions.");
    *made = operation(a, b);
    return MPI_SUCCESS;
}

int vb_api_group_union(struct vb_group *group1, struct vb_group *group2, struct vb_group **newgroup)
{
    return combine(vb_group_union, group1, group2, newgroup);
}

int vb_api_group_intersection(struct vb_group *group1, struct vb_group *group2,
                              struct vb_group **newgroup)
{
    return combine(vb_group_intersection, group1, group2, newgroup);
}

int vb_api_group_difference(struct vb_group *group1, struct vb_group *group2,
                            struct vb_group **newgroup)
{
    return combine(vb_group_difference, group1, group2, newgroup);
}

int vb_api_group_free(struct vb_group **group)
{
    if ((*group)->object.references <= (*group)->held)
        return vb_fail(MPI_ERR_GROUP, "the group has been freed as often as it was obtained.");
    vb_group_release(*group);
    *group = NULL;
    return MPI_SUCCESS;
}
