#include "p2p/failure.h"
#include "boot/events.h"
#include "ib/ib.h"
#include "p2p/partitioned.h"
#include "p2p/progress.h"
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include "shm/shm.h"
#include "util/memory.h"

static struct vb_list listeners = VB_LIST_INIT(listeners);
static int closed_count;

void vb_listen_for_failures(struct vb_failure_listener *listener)
{
    vb_list_append(&listeners, &listener->link);
}

int vb_peer_error(const struct vb_peer *peer)
{
    return vb_fail(MPIX_ERR_PROC_FAILED, "cannot reach %s: %s", vb_peer_text(peer).text,
                   peer->failure);
}

int vb_revoked_error(const struct vb_comm *comm)
{
    return vb_fail(MPIX_ERR_REVOKED, "%s has been revoked. Make a new one with MPIX_Comm_shrink.",
                   vb_comm_text(comm).text);
}

int vb_comm_error(struct vb_comm *comm)
{
    if (comm->revoked)
        return vb_revoked_error(comm);
    const struct vb_group *failed = vb_comm_failed(comm);
    return failed->size ? vb_peer_error(vb_peer_get(vb_group_peer_id(failed, 0))) : MPI_SUCCESS;
}

static void hear_from_launcher(int id, const char *cause)
{
    vb_peer_fail(vb_peer_get(id), "it %s.", cause);
}

// A live sender still waits for the answer to its offer, and withdraws it when it hears of trouble.
static void discard_unless_awaited(struct vb_unexpected *message)
{
    if (message->kind == VB_PACKET_EAGER || message->from->failure) {
        vb_unexpected_dequeue(message);
        vb_unexpected_free(message);
    } else {
        message->comm = NULL;
    }
}

// The gauge leaves out messages that came before the communicator was made.
static void discard_messages(struct vb_comm *comm)
{
    if (!comm->unexpected.level && !comm->revoked && !vb_comm_failed(comm)->size)
        return;
    VB_LIST_EACH (link, &vb_unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        if (message->envelope.context - comm->context < VB_CONTEXT_USES)
            discard_unless_awaited(message);
    }
}

static void discard_late_offers(const struct vb_peer *failed)
{
    VB_LIST_EACH (link, &vb_unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        if (message->from == failed && vb_context_is_retired(message->envelope.context))
            discard_unless_awaited(message);
    }
}

__attribute__((constructor)) static void set_callbacks(void)
{
    vb_boot_events.peer_failed = hear_from_launcher;
    vb_comm_discard_messages = discard_messages;
}

// Ending one transfer may end others, by its continuation, and may start new ones in their memory.
// So the victims are listed first, and each is tested again when its turn comes.
struct victims {
    struct vb_transfer **all;
    size_t count;
};

typedef bool victim_test(const struct vb_transfer *transfer, const void *context);

static void add_victim(struct victims *victims, struct vb_transfer *transfer)
{
    if ((victims->count & (victims->count - 1)) == 0)
        victims->all = vb_realloc(victims->all, 2 * victims->count + 1, sizeof(void *));
    victims->all[victims->count++] = transfer;
}

static void end_transfers(victim_test *test, const void *context,
                          void (*end)(struct vb_transfer *, int), int error_class)
{
    struct victims victims = {0};
    VB_LIST_EACH (link, &vb_posted)
        if (test(VB_CONTAINER(link, struct vb_transfer, entry.in_order), context))
            add_victim(&victims, VB_CONTAINER(link, struct vb_transfer, entry.in_order));
    VB_LIST_EACH (link, &vb_transfers_in_flight)
        if (test(VB_CONTAINER(link, struct vb_transfer, in_flight), context))
            add_victim(&victims, VB_CONTAINER(link, struct vb_transfer, in_flight));
    char *cause = vb_format("%s", vb_failure());
    for (size_t index = 0; index < victims.count; index++)
        if (victims.all[index]->stage != VB_STAGE_OVER && test(victims.all[index], context))
            end(victims.all[index], vb_fail(error_class, "%s", cause));
    free(cause);
    free(victims.all);
}

static bool needs_peer(const struct vb_transfer *transfer, const void *peer)
{
    return transfer->peer == peer && (transfer->stage == VB_STAGE_POSTED || !transfer->device_busy);
}

static bool has_context(const struct vb_transfer *transfer, const void *context)
{
    return transfer->entry.envelope.context == *(const uint64_t *)context;
}

// Partitions travel in contexts of their own.
static bool is_partition_on(const struct vb_transfer *transfer, const void *comm)
{
    const struct vb_comm *own = vb_transfer_comm(transfer);
    return own == comm && transfer->entry.envelope.context - own->context >= VB_CONTEXT_USES;
}

void vb_p2p_interrupt(struct vb_comm *comm, enum vb_channel channel, int error_class)
{
    if (comm->revoked)
        comm->shortcut_count = 0;
    uint64_t context = comm->context + channel;
    end_transfers(has_context, &context, vb_transfer_withdraw, error_class);
    if (!comm->revoked)
        return;
    if (channel == VB_CHANNEL_USER) {
        end_transfers(is_partition_on, comm, vb_transfer_withdraw, vb_revoked_error(comm));
        vb_partitioned_fail_senders();
    }
    vb_unexpected_drop(context);
}

static void mourn(struct vb_peer *peer)
{
    vb_watch_serve(); // Its ring may still be on its way to us.
    vb_shm_part_from(peer);
    vb_ib_part_from(peer);
    vb_packet_drop_backlog(peer);
    discard_late_offers(peer);
    end_transfers(needs_peer, peer, vb_transfer_finish, vb_peer_error(peer));
    VB_LIST_EACH (link, &listeners)
        VB_CONTAINER(link, struct vb_failure_listener, link)->peer_failed(peer);
}

bool vb_close_failed_peers(void)
{
    if (closed_count == vb_peers.failures)
        return false;
    for (int id = 0; id < vb_peers.capacity; id++) {
        struct vb_peer *peer = vb_peers.by_id[id];
        if (peer && peer->failure && !peer->is_closed) {
            closed_count++;
            mourn(peer);
        }
    }
    return true;
}

static const struct vb_peer *unacknowledged_failure(struct vb_comm *comm)
{
    if (!vb_peers.failures)
        return NULL;
    const struct vb_group *failed = vb_comm_failed(comm);
    for (int at = comm->acknowledged; at < failed->size; at++) {
        const struct vb_peer *peer = vb_peer_get(vb_group_peer_id(failed, at));
        if (peer->is_closed && vb_group_rank_of(comm->remote, peer->id) != MPI_UNDEFINED)
            return peer;
    }
    return NULL;
}

int vb_source_error(struct vb_comm *comm, int rank)
{
    if (comm->revoked)
        return vb_revoked_error(comm);
    const struct vb_peer *peer = rank == MPI_ANY_SOURCE
                                     ? unacknowledged_failure(comm)
                                     : vb_peer_if_known(vb_comm_peer_id(comm, rank));
    return peer && peer->is_closed ? vb_peer_error(peer) : MPI_SUCCESS;
}

int vb_wildcard_error(const struct vb_request *request)
{
    if (request->kind->inner)
        request = request->kind->inner(request);
    if (!request || request->kind != &vb_transfer_kind)
        return MPI_SUCCESS;
    const struct vb_transfer *receive = (const struct vb_transfer *)request;
    struct vb_comm *comm = vb_transfer_comm(receive);
    bool is_wildcard = receive->stage == VB_STAGE_POSTED && !receive->peer && comm &&
                       receive->entry.envelope.context == comm->context + VB_CHANNEL_USER;
    return is_wildcard && vb_source_error(comm, MPI_ANY_SOURCE) ? MPIX_ERR_PROC_FAILED_PENDING
                                                                : MPI_SUCCESS;
}
