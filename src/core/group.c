#include "core/group.h"
#include "boot/boot.h"
#include "core/session.h"
#include "util/lock.h"
#include "util/memory.h"
#include "util/pool.h"

struct vb_group vb_group_empty = {
    .object = VB_OBJECT_PREDEFINED(VB_KIND_GROUP, MPI_GROUP_EMPTY),
    .rank = MPI_UNDEFINED,
    .stride = 1,
};

static struct vb_pool pool;

static int rank_if_regular(const struct vb_group *group, int id)
{
    int distance = id - group->first, rank = distance / group->stride;
    return distance % group->stride == 0 && rank >= 0 && rank < group->size ? rank : MPI_UNDEFINED;
}

int vb_group_rank_of(struct vb_group *group, int id)
{
    if (!group->ids)
        return rank_if_regular(group, id);
    if (vb_int_list_needs_index(group->ids)) {
        vb_lock_process(); // It is made on first use.
        group->index = group->index ?: vb_int_list_index(group->ids);
    }
    int rank = vb_int_list_find(group->ids, group->index, id);
    return rank < 0 ? MPI_UNDEFINED : rank;
}

bool vb_group_is_of_own_job(const struct vb_group *group)
{
    if (group->ids)
        return group->ids->most < vb_boot.size;
    return vb_max(group->first, vb_group_peer_id(group, group->size - 1)) < vb_boot.size;
}

struct vb_group *vb_group_retain(struct vb_group *group)
{
    if (group != &vb_group_empty)
        vb_object_retain(&group->object);
    return group;
}

void vb_group_release(struct vb_group *group)
{
    if (!group || group == &vb_group_empty || !vb_object_release(&group->object))
        return;
    free(group->ids);
    free(group->index);
    vb_session_release(group->session);
    vb_object_retire(&group->object);
    vb_pool_put(&pool, group);
}

static struct vb_group *new_group(int size, struct vb_session *session)
{
    struct vb_group *group = vb_pool_get(&pool, sizeof(struct vb_group));
    *group = (struct vb_group){
        .size = size, .rank = MPI_UNDEFINED, .session = vb_session_retain(session)};
    vb_object_init(&group->object, VB_KIND_GROUP);
    return group;
}

struct vb_group *vb_group_regular(int size, int first, int stride, struct vb_session *session)
{
    if (size == 0)
        return &vb_group_empty;
    struct vb_group *group = new_group(size, session);
    group->first = first;
    group->stride = size > 1 ? stride : 1;
    group->rank = rank_if_regular(group, vb_boot.rank);
    return group;
}

static void make_room(struct vb_group_builder *builder)
{
    bool was_regular = !builder->ids;
    builder->capacity = 2 * builder->size;
    builder->ids = vb_realloc(builder->ids, builder->capacity, sizeof *builder->ids);
    for (int rank = 0; was_regular && rank < builder->size; rank++)
        builder->ids[rank] = builder->first + builder->stride * rank;
}

void vb_group_add(struct vb_group_builder *builder, int id)
{
    if (builder->size == 0) {
        builder->first = id;
    } else if (builder->size == 1) {
        builder->stride = id - builder->first;
    } else if (builder->ids || id != builder->first + (int64_t)builder->stride * builder->size) {
        if (!builder->ids || builder->size == builder->capacity)
            make_room(builder);
        builder->ids[builder->size] = id;
    }
    builder->size++;
}

struct vb_group *vb_group_finish(struct vb_group_builder *builder, struct vb_session *session)
{
    if (!builder->ids)
        return vb_group_regular(builder->size, builder->first, builder->stride, session);
    struct vb_group *group = new_group(builder->size, session);
    group->ids = vb_int_list_new(builder->ids, builder->size);
    for (int rank = 0; rank < group->size; rank++)
        if (builder->ids[rank] == vb_boot.rank)
            group->rank = rank;
    free(builder->ids);
    return group;
}

struct vb_int_list *vb_group_list(const struct vb_group *group)
{
    if (group->ids)
        return vb_duplicate(group->ids, group->ids->bytes);
    return vb_int_list_regular(group->size, group->first, group->stride);
}
