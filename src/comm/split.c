// Communicators over parts of another.
#include "coll/coll.h"
#include "comm/make.h"
#include "comm/setup.h"
#include "util/diagnostic.h"
#include "util/memory.h"

struct split_entry {
    struct vb_key color;
    uint64_t context; // Rank 0's serves all the parts.
    int32_t key;
    int32_t rank; // MPI_UNDEFINED to stay out.
};

static int compare_entries(const void *left, const void *right)
{
    const struct split_entry *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

// Reorders the entries.
static struct vb_group *part_of(const struct vb_group *group, struct split_entry *entries,
                                struct vb_key color)
{
    int count = 0;
    for (const struct split_entry *entry = entries; entry < entries + group->size; entry++)
        if (entry->rank != MPI_UNDEFINED && entry->color.high == color.high &&
            entry->color.low == color.low)
            entries[count++] = *entry;
    qsort(entries, count, sizeof *entries, compare_entries);
    struct vb_group_builder builder = {0};
    for (int at = 0; at < count; at++)
        vb_group_add(&builder, vb_group_peer_id(group, entries[at].rank));
    return vb_group_finish(&builder, group->session);
}

static struct vb_comm *make_part(struct vb_comm *comm, struct vb_key color,
                                 struct split_entry *ours, struct split_entry *theirs)
{
    uint64_t context = (comm->is_inter && !comm->is_low ? theirs : ours)->context;
    struct vb_group *remote = comm->is_inter ? part_of(comm->remote, theirs, color) : NULL;
    if (remote == &vb_group_empty)
        return NULL;
    return vb_comm_derive(comm, part_of(comm->group, ours, color), remote, context);
}

int vb_comm_split(struct vb_comm *comm, const struct vb_key *color, int key, struct vb_comm **made)
{
    struct split_entry own = {.color = color ? *color : vb_key(0),
                              .context = comm->rank == 0 ? vb_context_new() : 0,
                              .key = key,
                              .rank = color ? comm->rank : MPI_UNDEFINED};
    size_t count = (size_t)comm->size + (comm->is_inter ? comm->remote_size : 0);
    struct split_entry *ours = vb_alloc(count * sizeof own), *theirs = ours + comm->size;
    int across = comm->is_inter ? vb_allgather_bytes(&own, theirs, sizeof own, comm) : MPI_SUCCESS;
    int within = vb_allgather_bytes(&own, ours, sizeof own, comm->is_inter ? comm->local : comm);
    *made = color && !across && !within ? make_part(comm, *color, ours, theirs) : NULL;
    free(ours);
    return within ? within : across;
}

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
