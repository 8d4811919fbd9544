#include "io/subgroups.h"
#include "coll/state.h"
#include "util/memory.h"
#include "util/setting.h"

// So few ranks can all talk to each aggregator, which spares their data a second hop.
#define MOST_UNDIVIDED 64
#define LEAST_WIDTH 8

static int64_t subgroup_ranks;
VB_SETTING(subgroup_ranks, "IO_SUBGROUP_RANKS", VB_INTEGER, .uniform = true,
           .help = "How many ranks pool their data in a collective file access before it goes to "
                   "the aggregators. With 0 they are a host's, or all in a file of up to 64.");

struct vb_subgroups vb_subgroups_find(struct vb_comm *comm)
{
    // Other jobs may have another setting.
    int width = vb_group_is_of_own_job(comm->group) ? (int)vb_min(subgroup_ranks, comm->size) : 0;
    struct vb_subgroups whole = {1, comm->size, 0, comm->rank, comm->size, NULL};
    if (!width && comm->size <= MOST_UNDIVIDED)
        return whole;
    const struct vb_hosts *hosts = vb_comm_hosts(comm);
    width = width ?: (int)((LEAST_WIDTH - 1) / hosts->largest + 1) * hosts->largest;
    int count = comm->size / width, position = 0, own = 0;
    if (count < 2)
        return whole;
    int *ranks = vb_alloc_zeroed(comm->size, 2 * sizeof(int));
    struct vb_hosts listed = vb_hosts_listed(hosts, ranks + comm->size);
    for (int host = 0; host < hosts->count; host++)
        for (int index = 0, size = vb_host_size(hosts, host); index < size; index++, position++)
            if ((ranks[position] = vb_host_member(&listed, host, index)) == comm->rank)
                own = position;
    int ours = (int)vb_min(own / width, count - 1);
    struct vb_subgroups subgroups = {.count = count,
                                     .width = width,
                                     .ours = ours,
                                     .place = own - ours * width,
                                     .size = ours < count - 1 ? width : comm->size - ours * width,
                                     .order = vb_int_list_new(ranks, comm->size)};
    free(ranks);
    return subgroups;
}
