// Chooses how a matched offer's data moves, and moves it where that takes a single copy.
#include "boot/boot.h"
#include "p2p/eager.h"
#include "p2p/zero_copy.h"
#include "shm/cma.h"
#include "util/setting.h"

enum { COPY_AUTO, COPY_RING, COPY_CMA };

static int64_t copy_method = COPY_AUTO;
VB_SETTING(copy_method, "P2P_SHM_COPY", VB_CHOICE, .live = true,
           .choices = (const char *const[]){"auto", "ring", "cma", NULL},
           .help = "How a large contiguous message crosses shared memory: ring (both ranks copy, "
                   "in a pipeline), cma (the receiver reads the sender's memory, where the kernel "
                   "allows it), or auto (the pipeline while the sender is there to do its part).");

// Two cores in a pipeline beat one that pins page after page, but only while both are at hand.
static bool prefers_cma(const struct vb_transfer *receive)
{
    if (copy_method != COPY_AUTO)
        return copy_method == COPY_CMA;
    return vb_shm_is_away(receive->peer) ||
           (vb_boot.oversubscribed && receive->size > (int64_t)vb_shm_own_packet_max());
}

// `description` is the address of the sender's data, if that is contiguous.
static bool read_from_sender(struct vb_transfer *receive, const void *description, size_t size)
{
    char *source;
    if (size != sizeof source || !vb_cursor_is_dense(&receive->cursor) || !prefers_cma(receive))
        return false;
    memcpy(&source, description, sizeof source);
    for (int64_t at = 0; at < receive->size; at += VB_CMA_MAX) {
        size_t bytes = vb_min(VB_CMA_MAX, receive->size - at);
        if (!vb_cma_read(receive->peer, &(struct iovec){receive->cursor.base + at, bytes}, 1,
                         &(struct iovec){source + at, bytes}, 1))
            return false;
    }
    return true;
}

static void copy_from_self(struct vb_transfer *receive)
{
    struct vb_transfer *send = vb_transfer_of(receive->partner);
    vb_cursor_copy(&receive->cursor, &send->cursor, receive->size);
    vb_transfer_finish_both(receive);
}

void vb_transfer_accept(struct vb_transfer *receive, const void *description, size_t size)
{
    struct vb_peer *peer = receive->peer;
    vb_transfer_begin(receive, VB_STAGE_MOVING);
    vb_watch_note_work();
    if (peer->is_closed) {
        vb_transfer_finish(receive, vb_peer_error(peer));
    } else if (receive->size == 0) {
        vb_transfer_finish_both(receive);
    } else if (peer->route == VB_ROUTE_SELF) {
        copy_from_self(receive);
    } else if (peer->route == VB_ROUTE_IB && receive->size > vb_eager_limits[VB_ROUTE_IB]) {
        vb_zero_copy_accept(receive, description, size);
    } else if (peer->route == VB_ROUTE_SHM && read_from_sender(receive, description, size)) {
        vb_transfer_finish_both(receive);
    } else {
        vb_transfer_ask_for_stream(receive);
    }
}
