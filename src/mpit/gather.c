#include "mpit/gather.h"
#include "boot/boot.h"
#include "mpit/stats.h"
#include "p2p/p2p.h"
#include "util/memory.h"

static bool send_to(struct vb_comm *all, int rank, const void *bytes, int64_t size)
{
    return !vb_wait(vb_isend(bytes, size, vb_type_byte, rank, 0, all, VB_CHANNEL_USER),
                    MPI_STATUS_IGNORE);
}

static bool receive_from(struct vb_comm *all, int rank, void *bytes, int64_t size)
{
    return !vb_wait(vb_irecv(bytes, size, vb_type_byte, rank, 0, all, VB_CHANNEL_USER),
                    MPI_STATUS_IGNORE);
}

static void merge_child(struct vb_comm *all, int child, struct vb_bytes *figures)
{
    int64_t size;
    if (!receive_from(all, child, &size, sizeof size))
        return;
    char *bytes = vb_alloc(size);
    if (receive_from(all, child, bytes, size))
        vb_stats_merge(figures, (struct vb_reader){bytes, bytes + size, false});
    free(bytes);
}

// Along a binomial tree.
void vb_gather_stats(struct vb_comm *all)
{
    struct vb_bytes figures = vb_stats_close();
    int rank = vb_boot.rank;
    for (int bit = 1; all && rank + bit < all->size && !(rank & bit); bit *= 2)
        merge_child(all, rank + bit, &figures);
    int64_t size = (int64_t)vb_bytes_size(&figures);
    if (rank == 0)
        vb_stats_print(vb_bytes_reader(&figures), NULL);
    else if (all && send_to(all, rank & (rank - 1), &size, sizeof size))
        send_to(all, rank & (rank - 1), vb_bytes_front(&figures), size);
    vb_bytes_free(&figures);
}
