#include "p2p/failure.h"
#include "boot/events.h"
#include "p2p/unexpected.h"
#include "transport/multiplex.h"
#include "util/memory.h"

static struct vb_list listeners = VB_LIST_INIT(listeners);
static int closed_count; // It changes under all locks.

void vb_listen_for_failures(struct vb_failure_listener *listener)
{
    if (!listener->link.next)
        vb_list_append(&listeners, &listener->link);
}

static void hear_from_launcher(int id, const char *cause)
{
    vb_peer_fail(vb_peer_get(id), "it %s.", cause);
}

// A live sender still waits for the answer to its RTS, and withdraws it when it hears of the error.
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
    VB_LIST_EACH (link, &comm->endpoint->unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        if (message->envelope.context - comm->context < VB_CONTEXT_USES)
            discard_unless_awaited(message);
    }
}

static void discard_late_messages(const struct vb_peer *failed)
{
    VB_LIST_EACH (link, &failed->endpoint->unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        if (message->from == failed && vb_context_is_retired(message->envelope.context))
            discard_unless_awaited(message);
    }
}

void vb_failure_start(void)
{
    vb_boot_events.peer_failed = hear_from_launcher;
    vb_comm_discard_messages = discard_messages;
}

struct selection {
    struct vb_transfer **all;
    size_t count;
};

static void add(struct selection *selection, struct vb_transfer *transfer)
{
    if ((selection->count & (selection->count - 1)) == 0)
        selection->all = vb_realloc(selection->all, 2 * selection->count + 1, sizeof(void *));
    selection->all[selection->count++] = transfer;
}

// Ending one transfer may end others, by its continuation, and may start new ones in their memory.
// So they are listed first, and each is tested again when its turn comes.
void vb_end_transfers(struct vb_endpoint *endpoint, vb_transfer_test *test, const void *context,
                      void (*end)(struct vb_transfer *, int), int error_class)
{
    struct selection selection = {0};
    VB_LIST_EACH (link, &endpoint->posted)
        if (test(VB_CONTAINER(link, struct vb_transfer, entry.in_order), context))
            add(&selection, VB_CONTAINER(link, struct vb_transfer, entry.in_order));
    VB_LIST_EACH (link, &endpoint->transfers)
        if (test(VB_CONTAINER(link, struct vb_transfer, in_flight), context))
            add(&selection, VB_CONTAINER(link, struct vb_transfer, in_flight));
    char *cause = vb_format("%s", vb_failure());
    for (size_t index = 0; index < selection.count; index++)
        if (selection.all[index]->stage != VB_STAGE_OVER && test(selection.all[index], context))
            end(selection.all[index], vb_fail(error_class, "%s", cause));
    free(cause);
    free(selection.all);
}

static bool needs_peer(const struct vb_transfer *transfer, const void *peer)
{
    return transfer->peer == peer &&
           (transfer->stage == VB_STAGE_POSTED || !transfer->is_adapter_busy);
}

// Whatever has arrived from it is delivered first.
static void close_peer(struct vb_peer *main)
{
    closed_count++;
    vb_watch_serve(); // Its rings may still be on their way to us.
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        vb_peer_on(index, main->id);
    vb_peer_fail_siblings(main);
    VB_EACH_SIBLING (peer, main) {
        VB_EACH_OPEN_TRANSPORT (transport)
            if (transport->disconnect && (peer == main || transport->serves_sibling))
                transport->disconnect(peer);
    }
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        vb_inbox_deliver(index);
    VB_EACH_SIBLING (peer, main)
        vb_packet_drop_backlog(peer);
    VB_EACH_SIBLING (peer, main) {
        discard_late_messages(peer);
        vb_offers_discard_all(peer);
        vb_end_transfers(peer->endpoint, needs_peer, peer, vb_transfer_finish, vb_peer_error(peer));
    }
    VB_EACH_SIBLING (peer, main)
        VB_LIST_EACH (link, &listeners)
            VB_CONTAINER(link, struct vb_failure_listener, link)->peer_failed(peer);
}

bool vb_has_peers_to_close(void)
{
    return closed_count != vb_peers.failures;
}

void vb_close_failed_peers(void)
{
    VB_EACH_PEER (peer)
        if (peer->failure && !peer->is_closed)
            close_peer(peer);
}
