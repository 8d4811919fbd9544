// Groups: ordered sets of peers. A group never changes, and its memory follows its irregularity.
// Functions that return a group return a new reference.
#pragma once

#include "util/int_list.h"
#include "util/object.h"
#include <mpi.h>

struct vb_group {
    struct vb_object object;
    int held; // How many of its references are communicators', not the program's.
    int size;
    int rank;          // Ours, or MPI_UNDEFINED.
    int first, stride; // Without `ids`, rank r is the peer first + stride * r.
    struct vb_int_list *ids;
    struct vb_int_list *index;  // Of `ids`, if that needs one; made on first use.
    struct vb_session *session; // NULL in the world model.
};

VB_EXTERN struct vb_group vb_group_empty;

// NULL for MPI_GROUP_NULL and for what is no group.
static inline struct vb_group *vb_group_of(MPI_Group handle)
{
    return handle == MPI_GROUP_EMPTY ? &vb_group_empty : vb_object_of(handle, VB_KIND_GROUP);
}

static inline int vb_group_peer_id(const struct vb_group *group, int rank)
{
    return vb_unlikely(group->ids) ? vb_int_list_at(group->ids, rank)
                                   : group->first + group->stride * rank;
}

// MPI_UNDEFINED if the peer is no member.
int vb_group_rank_of(struct vb_group *group, int id);

bool vb_group_is_of_own_job(const struct vb_group *group);

struct vb_group *vb_group_retain(struct vb_group *group);
void vb_group_release(struct vb_group *group);

struct vb_group *vb_group_regular(int size, int first, int stride, struct vb_session *session);

// Builds a group member by member, using memory only once it turns out irregular. Start from
// zeros, add distinct ids, and finish.
struct vb_group_builder {
    int size, first, stride;
    int *ids;
    int capacity;
};

void vb_group_add(struct vb_group_builder *builder, int id);
struct vb_group *vb_group_finish(struct vb_group_builder *builder, struct vb_session *session);

// The ids, however the group holds them, for another process. The caller frees the list.
struct vb_int_list *vb_group_list(const struct vb_group *group);

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int vb_group_compare(struct vb_group *a, struct vb_group *b);

// The rank in `part` of its first member that `whole` lacks, or MPI_UNDEFINED.
int vb_group_first_outsider(struct vb_group *part, struct vb_group *whole);

struct vb_group *vb_group_union(struct vb_group *a, struct vb_group *b);
struct vb_group *vb_group_intersection(struct vb_group *a, struct vb_group *b);
struct vb_group *vb_group_difference(struct vb_group *a, struct vb_group *b);

// These check the ranks, and return an error class.
int vb_group_include(struct vb_group *group, int count, const int *ranks, struct vb_group **made);
int vb_group_exclude(struct vb_group *group, int count, const int *ranks, struct vb_group **made);
int vb_group_include_ranges(struct vb_group *group, int count, int ranges[][3],
                            struct vb_group **made);
int vb_group_exclude_ranges(struct vb_group *group, int count, int ranges[][3],
                            struct vb_group **made);
int vb_group_translate(struct vb_group *from, int count, const int *ranks, struct vb_group *to,
                       int *translated);
