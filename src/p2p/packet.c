#include "p2p/packet.h"
#include "util/copy.h"
#include "util/memory.h"

// A packet that waits in a backlog.
struct queued_packet {
    struct vb_outgoing outgoing;
    uint32_t size;
    uint8_t kind;
    bool urgent;
    _Alignas(8) char bytes[];
};

static struct {
    vb_packet_handler *handler; // The kind's listener, or else the interposer.
    size_t least_size;
} kinds[UINT8_MAX + 1];

static vb_packet_handler *listeners[UINT8_MAX + 1], *interposer;

// One that waits for all locks.
struct held_packet {
    struct vb_exclusive_call call;
    struct vb_peer *from;
    uint32_t size;
    uint8_t kind;
    _Alignas(8) char bytes[];
};

static vb_packet_handler *exclusive_handlers[UINT8_MAX + 1];

void vb_packet_listen(uint8_t kind, vb_packet_handler *handler, size_t least_size)
{
    vb_assert(!listeners[kind] || listeners[kind] == handler);
    listeners[kind] = handler;
    kinds[kind].handler = interposer ?: handler;
    kinds[kind].least_size = least_size;
}

void vb_packet_interpose(vb_packet_handler *handler)
{
    interposer = handler;
    for (size_t kind = 0; kind < VB_LENGTH(kinds); kind++)
        kinds[kind].handler = listeners[kind] ? handler : NULL;
}

void vb_packet_pass_on(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    listeners[kind](from, kind, bytes, size);
}

static void deliver_held(struct vb_exclusive_call *call)
{
    struct held_packet *packet = VB_CONTAINER(call, struct held_packet, call);
    if (!packet->from->is_closed)
        exclusive_handlers[packet->kind](packet->from, packet->kind, packet->bytes, packet->size);
    free(packet);
}

static void hold(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    struct held_packet *packet = vb_alloc(sizeof *packet + size);
    *packet = (struct held_packet){.from = from, .size = size, .kind = kind};
    vb_memcpy(packet->bytes, bytes, size);
    vb_run_exclusively(&packet->call, deliver_held);
}

void vb_packet_listen_exclusively(uint8_t kind, vb_packet_handler *handler, size_t least_size)
{
    exclusive_handlers[kind] = handler;
    vb_packet_listen(kind, hold, least_size);
}

void vb_packet_deliver(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    if (vb_unlikely(!kinds[kind].handler || size < kinds[kind].least_size))
        vb_peer_reject(from, "a packet of an unknown kind or a wrong size");
    else if (vb_likely(!from->is_closed)) // Else what its packets refer to has been ended.
        kinds[kind].handler(from, kind, bytes, size);
}

static void join_backlog(struct vb_peer *peer, struct vb_outgoing *outgoing, bool at_front)
{
    if (vb_list_is_empty(&peer->backlog)) {
        vb_list_append(&peer->endpoint->backlogged, &peer->backlog_link);
        peer->blocked |= VB_BLOCKED_BY_BACKLOG;
        vb_watch_note_work();
    }
    (at_front ? vb_list_prepend : vb_list_append)(&peer->backlog, &outgoing->link);
}

void vb_packet_unqueue(struct vb_peer *peer, struct vb_outgoing *outgoing)
{
    vb_list_remove(&outgoing->link);
    if (vb_list_is_empty(&peer->backlog)) {
        vb_list_remove(&peer->backlog_link);
        peer->blocked &= ~VB_BLOCKED_BY_BACKLOG;
    }
}

void vb_packet_queue(struct vb_peer *peer, struct vb_outgoing *outgoing)
{
    if (peer->is_closed || (vb_packet_may_pass(peer) && outgoing->emit(outgoing, peer)))
        outgoing->left(outgoing, peer);
    else
        join_backlog(peer, outgoing, false);
}

static void write_parts(char *to, const void *header, size_t header_size, const void *data,
                        size_t data_size)
{
    if (header_size)
        vb_memcpy(to, header, header_size);
    if (data_size)
        vb_memcpy(to + header_size, data, data_size);
}

static bool send_now(struct vb_peer *peer, uint8_t kind, const void *header, size_t header_size,
                     const void *data, size_t data_size, bool urgent)
{
    vb_assert(!peer->is_closed);
    char *room = vb_packet_reserve(peer, header_size + data_size);
    if (!room)
        return false;
    write_parts(room, header, header_size, data, data_size);
    vb_packet_commit(peer, kind, header_size + data_size, urgent);
    return true;
}

static bool emit_copy(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct queued_packet *copy = VB_CONTAINER(outgoing, struct queued_packet, outgoing);
    return send_now(peer, copy->kind, copy->bytes, copy->size, NULL, 0, copy->urgent);
}

static void free_copy(struct vb_outgoing *outgoing, VB_UNUSED struct vb_peer *peer)
{
    free(VB_CONTAINER(outgoing, struct queued_packet, outgoing));
}

static struct vb_outgoing *make_copy(uint8_t kind, const void *header, size_t header_size,
                                     const void *data, size_t data_size, bool urgent)
{
    struct queued_packet *copy = vb_alloc(sizeof *copy + header_size + data_size);
    *copy = (struct queued_packet){.outgoing = {.emit = emit_copy, .left = free_copy},
                                   .size = header_size + data_size,
                                   .kind = kind,
                                   .urgent = urgent};
    write_parts(copy->bytes, header, header_size, data, data_size);
    return &copy->outgoing;
}

void vb_packet_send(struct vb_peer *peer, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t data_size, bool urgent)
{
    if (vb_packet_may_pass(peer) &&
        send_now(peer, kind, header, header_size, data, data_size, urgent))
        return;
    if (!peer->failure)
        join_backlog(peer, make_copy(kind, header, header_size, data, data_size, urgent), false);
}

void vb_packet_send_first(struct vb_peer *peer, uint8_t kind, const void *header, size_t size)
{
    if (!peer->failure && !send_now(peer, kind, header, size, NULL, 0, false))
        join_backlog(peer, make_copy(kind, header, size, NULL, 0, false), true);
}

// Sends what fits, or drops all for a peer whose failure has been dealt with.
static bool shorten_backlog(struct vb_peer *peer)
{
    bool shortened = false;
    while (!vb_list_is_empty(&peer->backlog)) {
        struct vb_outgoing *first = VB_CONTAINER(peer->backlog.next, struct vb_outgoing, link);
        if (!peer->is_closed && (peer->failure || !first->emit(first, peer)))
            break;
        vb_packet_unqueue(peer, first);
        first->left(first, peer);
        shortened = true;
    }
    return shortened;
}

void vb_packet_drop_backlog(struct vb_peer *peer)
{
    peer->is_closed = true;
    shorten_backlog(peer);
}

// `left` may add and remove any peer, so those still to visit wait on a list of their own.
bool vb_packet_poll_backlogs(struct vb_endpoint *endpoint)
{
    struct vb_list waiting;
    vb_list_move(&waiting, &endpoint->backlogged);
    bool happened = false;
    while (!vb_list_is_empty(&waiting)) {
        struct vb_list *link = waiting.next;
        vb_list_remove(link);
        vb_list_append(&endpoint->backlogged, link);
        struct vb_peer *peer = VB_CONTAINER(link, struct vb_peer, backlog_link);
        if (peer->transport->gather && peer->backlog.next->next != &peer->backlog)
            peer->transport->gather(peer);
        happened |= shorten_backlog(peer);
    }
    return happened;
}
