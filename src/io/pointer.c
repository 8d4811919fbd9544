// File pointers. Rank 0 holds the shared one, and its progress thread answers for it, so it needs
// neither a second file nor the file system's locks.
#include "coll/coll.h"
#include "io/file.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"
#include "p2p/wait.h"
#include <inttypes.h>

enum { PACKET_ASK = VB_PACKET_IO, PACKET_ANSWER };

struct pointer_packet {
    uint64_t context; // Of the file's communicator.
    int64_t value;
};

// A pointer that would overflow stays at the top, where every access is refused.
static int64_t advance(struct vb_shared_pointer *shared, uint64_t amount)
{
    int64_t start = shared->value;
    shared->value += (int64_t)vb_min(amount, (uint64_t)(INT64_MAX - start));
    return start;
}

static void receive(struct vb_peer *from, uint8_t kind, const void *bytes, VB_UNUSED size_t size)
{
    struct pointer_packet packet = *(const struct pointer_packet *)bytes;
    struct vb_file *file = vb_map_get(&vb_open_files, vb_key(packet.context));
    if (kind == PACKET_ASK && (!file || file->comm->rank == 0)) {
        packet.value = file ? advance(&file->shared, packet.value) : -1;
        vb_packet_send(from, PACKET_ANSWER, &packet, sizeof packet, NULL, 0, false);
    } else if (kind == PACKET_ANSWER && file && file->shared.asked == from) {
        file->shared.value = packet.value;
        file->shared.answered = true;
    } else {
        vb_peer_reject(from, "a packet about a shared file pointer that is not for this rank");
    }
}

void vb_file_listen(void)
{
    vb_packet_listen(PACKET_ASK, receive, sizeof(struct pointer_packet));
    vb_packet_listen(PACKET_ANSWER, receive, sizeof(struct pointer_packet));
}

int vb_file_take_shared(struct vb_file *file, int64_t amount, int64_t *start)
{
    struct vb_shared_pointer *shared = &file->shared;
    if (file->comm->rank == 0) {
        *start = advance(shared, amount);
        return MPI_SUCCESS;
    }
    struct vb_peer *holder = vb_peer_get(vb_comm_peer_id(file->comm, 0));
    struct pointer_packet packet = {file->comm->context, amount};
    VB_WAIT_UNTIL(file->endpoint, !shared->asked);
    *shared = (struct vb_shared_pointer){.asked = holder};
    vb_packet_send(holder, PACKET_ASK, &packet, sizeof packet, NULL, 0, true);
    VB_WAIT_UNTIL(file->endpoint, shared->answered || holder->failure, .peer = holder);
    shared->asked = NULL;
    vb_sleepers_wake(VB_PROCESS_LOCK, NULL);
    if (!shared->answered)
        return vb_peer_error(holder);
    if (shared->value < 0) // Only after a failure does rank 0 close before all have come.
        return vb_file_communicated(file, MPIX_ERR_REVOKED);
    *start = shared->value;
    return MPI_SUCCESS;
}

// The last rank learns the total only once all have come, and so have made their earlier accesses.
int vb_file_take_ordered(struct vb_file *file, int64_t amount, int64_t *start)
{
    struct vb_comm *comm = file->comm;
    struct vb_type *integer = vb_type_of(MPI_INT64_T);
    int64_t through_mine, base;
    int last = comm->size - 1;
    int error = vb_coll_run(
        comm, vb_reduction_call(VB_SCAN, &amount, &through_mine, 1, integer, vb_op_of(MPI_SUM), 0));
    if (!error && comm->rank == last)
        error = vb_file_take_shared(file, through_mine, &base);
    if (!error)
        error = vb_bcast(&base, 1, integer, last, comm);
    if (error)
        return vb_file_communicated(file, error);
    *start = base + vb_min(through_mine - amount, INT64_MAX - base);
    return MPI_SUCCESS;
}

int vb_file_seek(struct vb_file *file, int64_t *pointer, int64_t offset, int whence)
{
    int64_t origin = whence == MPI_SEEK_CUR ? *pointer : 0, target;
    MPI_Offset size;
    int error = vb_file_check_seekable(file);
    if (!error && whence == MPI_SEEK_END && !(error = vb_file_size(file, &size)))
        origin = vb_view_end(&file->view, size);
    if (error)
        return error;
    if (__builtin_add_overflow(origin, offset, &target) || target < 0)
        return vb_fail(MPI_ERR_ARG, "offset %" PRId64 " from %" PRId64 " is outside the view.",
                       offset, origin);
    *pointer = target;
    return MPI_SUCCESS;
}

int vb_file_seek_shared(struct vb_file *file, MPI_Offset offset, int whence)
{
    vb_file_drain(file);
    int64_t both = (int64_t)((uint64_t)offset * 3 + whence);
    int error = vb_file_agree(file, MPI_SUCCESS, both, "offset and whence");
    if (error)
        return error;
    if (file->comm->rank == 0)
        error = vb_file_seek(file, &file->shared.value, offset, whence);
    return vb_file_agree_on_error(file, error);
}

int vb_file_byte_offset(struct vb_file *file, MPI_Offset offset, MPI_Offset *bytes)
{
    struct vb_portion portion;
    int error = vb_view_portion(&file->view, offset, 1, &portion);
    if (!error)
        *bytes = file->view.tile->size ? vb_offset_at(portion.cursor, portion.cursor.position)
                                       : file->view.displacement;
    return error;
}
