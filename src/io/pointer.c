// File pointers. Rank 0 holds the shared one, and its progress thread answers for it, so it needs
// neither a second file nor the file system's locks.
//
// Requests go up a tree and answers down, passed on by other ranks' progress threads. After a
// failure those may have closed the file, so then a rank asks rank 0 itself.
#include "boot/boot.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "comm/tree.h"
#include "io/file.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include <inttypes.h>

#define RADIX 32

enum { PACKET_ASK = VB_PACKET_IO, PACKET_ANSWER };

struct pointer_packet {
    uint64_t context; // Of the file's communicator.
    int64_t value;
    uint64_t request;
    int32_t asker;
    int32_t from, to; // The ranks at the two ends of this hop.
    int32_t unused;
};

// In a job that survives failures, a request that may have been lost on its way is repeated. So
// rank 0 keeps its last answer to each rank that has asked and is not its child.
struct vb_pointer_answer {
    uint64_t request;
    int64_t start;
};

// A pointer that would overflow stays at the top, where every access is refused.
static int64_t advance(struct vb_shared_pointer *shared, uint64_t amount)
{
    int64_t start = shared->value;
    shared->value += (int64_t)vb_min(amount, (uint64_t)(INT64_MAX - start));
    return start;
}

static bool is_distant(int rank)
{
    return vb_parent_of(rank, RADIX) > 0;
}

static int64_t serve(struct vb_file *file, const struct pointer_packet *packet)
{
    struct vb_shared_pointer *shared = &file->shared;
    if (!vb_boot.fault_tolerant || !is_distant(packet->asker))
        return advance(shared, packet->value);
    struct vb_pointer_answer *last = vb_rank_table_get(&shared->answers, packet->asker);
    if (!last)
        vb_rank_table_put(&shared->answers, file->comm->size, packet->asker,
                          last = VB_NEW(struct vb_pointer_answer));
    if (packet->request > last->request)
        *last = (struct vb_pointer_answer){packet->request, advance(shared, packet->value)};
    return last->start;
}

// The rank after `rank` on the way down to the asker, or -1 if it is not on that way.
static int next_towards(int asker, int rank)
{
    while (asker > 0 && vb_parent_of(asker, RADIX) != rank)
        asker = vb_parent_of(asker, RADIX);
    return asker > 0 ? asker : -1;
}

static struct vb_peer *peer_of(const struct vb_file *file, int rank)
{
    return vb_peer_get(vb_comm_peer_id(file->comm, rank));
}

// Only the asker is sure to be in MPI.
static void send_to(struct vb_peer *peer, int rank, uint8_t kind, struct pointer_packet packet)
{
    packet.from = packet.to;
    packet.to = rank;
    vb_packet_send(peer, kind, &packet, sizeof packet, NULL, 0, rank != packet.asker);
}

static void relay(struct vb_file *file, int rank, uint8_t kind, struct pointer_packet packet)
{
    struct vb_peer *peer = peer_of(file, rank);
    file->shared.has_relayed = true;
    if (peer->failure)
        vb_comm_revoke_for(file->comm, vb_peer_error(peer));
    else
        send_to(peer, rank, kind, packet);
}

static bool is_next_in_tree(const struct vb_file *file, int rank)
{
    int own = file->comm->rank;
    return rank != MPI_UNDEFINED &&
           (vb_parent_of(own, RADIX) == rank || vb_parent_of(rank, RADIX) == own);
}

// What we passed on may be lost, and its asker may not hear of the failure.
static void give_up_relaying(struct vb_peer *failed)
{
    size_t position = 0;
    for (struct vb_file *file; (file = vb_map_next(&vb_open_files, &position));)
        if (file->shared.has_relayed &&
            is_next_in_tree(file, vb_group_rank_of(file->comm->group, failed->id)))
            vb_comm_revoke_for(file->comm, vb_peer_error(failed));
}

static bool is_possible(const struct vb_file *file, uint8_t kind,
                        const struct pointer_packet *packet)
{
    if (packet->asker <= 0 ||
        (file && (packet->asker >= file->comm->size || packet->to != file->comm->rank)))
        return false;
    if (kind == PACKET_ASK || packet->to != packet->asker)
        return next_towards(packet->asker, packet->to) > 0;
    return is_distant(packet->asker) || (file && file->shared.is_asking);
}

static void receive(struct vb_peer *from, uint8_t kind, const void *bytes, VB_UNUSED size_t size)
{
    struct pointer_packet packet = *(const struct pointer_packet *)bytes;
    struct vb_file *file = vb_map_get(&vb_open_files, vb_key(packet.context));
    if (!is_possible(file, kind, &packet)) {
        vb_peer_reject(from, "a packet about a shared file pointer that is not for this rank");
    } else if (kind == PACKET_ASK && packet.to == 0) {
        packet.value = file ? serve(file, &packet) : -1;
        send_to(from, packet.from, PACKET_ANSWER, packet);
    } else if (file && packet.to != packet.asker) {
        int next = kind == PACKET_ASK ? vb_parent_of(packet.to, RADIX)
                                      : next_towards(packet.asker, packet.to);
        relay(file, next, kind, packet);
    } else if (file && packet.request == file->shared.request && file->shared.is_asking) {
        file->shared.value = packet.value;
        file->shared.answered = true;
    }
}

void vb_file_listen(void)
{
    static struct vb_failure_listener listener = {.peer_failed = give_up_relaying};
    vb_listen_for_failures(&listener);
    vb_packet_listen(PACKET_ASK, receive, sizeof(struct pointer_packet));
    vb_packet_listen(PACKET_ANSWER, receive, sizeof(struct pointer_packet));
}

static bool is_tree_broken(const struct vb_file *file)
{
    return file->comm->revoked || vb_comm_failed(file->comm)->size;
}

// Returns once there is an answer, or none is sure to come that way.
static void ask(struct vb_file *file, int through, int64_t amount)
{
    struct vb_shared_pointer *shared = &file->shared;
    struct vb_peer *peer = peer_of(file, through);
    send_to(peer, through, PACKET_ASK,
            (struct pointer_packet){file->comm->context, amount, shared->request,
                                    .asker = file->comm->rank, .to = file->comm->rank});
    VB_WAIT_UNTIL(file->endpoint,
                  shared->answered || peer->failure || (through > 0 && is_tree_broken(file)),
                  .peer = peer);
}

int vb_file_take_shared(struct vb_file *file, int64_t amount, int64_t *start)
{
    struct vb_shared_pointer *shared = &file->shared;
    if (file->comm->rank == 0) {
        *start = advance(shared, amount);
        return MPI_SUCCESS;
    }
    VB_WAIT_UNTIL(file->endpoint, !shared->is_asking);
    shared->request++;
    shared->is_asking = true;
    shared->answered = false;
    int through = is_tree_broken(file) ? 0 : vb_parent_of(file->comm->rank, RADIX);
    ask(file, through, amount);
    if (!shared->answered && through > 0 && vb_boot.fault_tolerant)
        ask(file, through = 0, amount);
    shared->is_asking = false;
    vb_sleepers_wake(VB_PROCESS_LOCK, NULL);
    if (!shared->answered && through == 0)
        return vb_peer_error(peer_of(file, 0));
    if (!shared->answered)
        return vb_file_communicated(file, vb_comm_error(file->comm));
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
    int error = vb_coll_run(comm, &vb_reduction_call(VB_SCAN, &amount, &through_mine, 1, integer,
                                                     vb_op_of(MPI_SUM), 0));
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
