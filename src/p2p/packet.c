#include "p2p/packet.h"
#include "ib/ib.h"
#include "p2p/start.h"
#include "shm/shm.h"
#include "util/copy.h"
#include "util/lock.h"
#include "util/memory.h"

#define SELF_PACKET_MAX (16 * VB_KIB + VB_CACHE_LINE)

// A packet in the heap: one that waits in a backlog, or one to ourselves.
struct copy {
    struct vb_outgoing outgoing;
    uint32_t size;
    uint8_t kind;
    bool urgent;
    _Alignas(8) char bytes[];
};

vb_packet_handler *vb_packet_receivers[VB_PACKET_KINDS];

static struct vb_list backlogged = VB_LIST_INIT(backlogged); // Of peers.
static struct vb_list to_self = VB_LIST_INIT(to_self);
static struct copy *reserved_for_self;
static struct vb_peer *self;
static int64_t bytes_to_self; // Since the last poll; bounded, as a ring is.

void vb_packet_deliver(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    // What a failed peer's packets refer to has been ended.
    if (vb_likely(!from->is_closed))
        vb_packet_receivers[kind](from, kind, bytes, size);
}

size_t vb_packet_max(struct vb_peer *peer)
{
    if (peer->route == VB_ROUTE_SHM)
        return vb_shm_packet_max(peer);
    return peer->route == VB_ROUTE_IB ? vb_ib_packet_max() : SELF_PACKET_MAX;
}

static void *reserve_for_self(struct vb_peer *peer, size_t size)
{
    if (bytes_to_self > VB_MIB)
        return NULL;
    self = peer;
    free(reserved_for_self);
    reserved_for_self = vb_alloc(sizeof(struct copy) + size);
    return reserved_for_self->bytes;
}

static void commit_to_self(uint8_t kind, size_t size)
{
    reserved_for_self->size = size;
    reserved_for_self->kind = kind;
    vb_list_append(&to_self, &reserved_for_self->outgoing.link);
    reserved_for_self = NULL;
    bytes_to_self += (int64_t)size;
    vb_sleepers_wake();
}

void *vb_packet_reserve(struct vb_peer *peer, size_t size)
{
    if (peer->route == VB_ROUTE_SHM)
        return vb_shm_reserve(peer, size);
    if (peer->route == VB_ROUTE_SELF)
        return reserve_for_self(peer, size);
    return vb_likely(peer->ib) || vb_verbs_reach(peer) ? vb_ib_reserve(peer, size) : NULL;
}

void vb_packet_commit(struct vb_peer *peer, uint8_t kind, size_t size, bool urgent)
{
    if (peer->route == VB_ROUTE_SHM)
        vb_shm_commit(peer->shm, kind, size, urgent);
    else if (peer->route == VB_ROUTE_IB)
        vb_ib_commit(peer, kind, size, urgent);
    else
        commit_to_self(kind, size);
}

static void join_backlog(struct vb_peer *peer, struct vb_outgoing *outgoing, bool at_front)
{
    if (vb_list_is_empty(&peer->backlog)) {
        vb_list_append(&backlogged, &peer->backlog_link);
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
    char *room = vb_packet_reserve(peer, header_size + data_size);
    if (!room)
        return false;
    write_parts(room, header, header_size, data, data_size);
    vb_packet_commit(peer, kind, header_size + data_size, urgent);
    return true;
}

static bool emit_copy(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct copy *copy = VB_CONTAINER(outgoing, struct copy, outgoing);
    return send_now(peer, copy->kind, copy->bytes, copy->size, NULL, 0, copy->urgent);
}

static void free_copy(struct vb_outgoing *outgoing, VB_UNUSED struct vb_peer *peer)
{
    free(VB_CONTAINER(outgoing, struct copy, outgoing));
}

static struct vb_outgoing *make_copy(uint8_t kind, const void *header, size_t header_size,
                                     const void *data, size_t data_size, bool urgent)
{
    struct copy *copy = vb_alloc(sizeof *copy + header_size + data_size);
    *copy = (struct copy){.outgoing = {.emit = emit_copy, .left = free_copy},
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
static bool poll_backlogs(void)
{
    struct vb_list waiting;
    vb_list_move(&waiting, &backlogged);
    bool happened = false;
    while (!vb_list_is_empty(&waiting)) {
        struct vb_list *link = waiting.next;
        vb_list_remove(link);
        vb_list_append(&backlogged, link);
        struct vb_peer *peer = VB_CONTAINER(link, struct vb_peer, backlog_link);
        if (peer->ib && peer->backlog.next->next != &peer->backlog)
            vb_ib_gather(peer);
        happened |= shorten_backlog(peer);
    }
    return happened;
}

static bool poll_self(void)
{
    bytes_to_self = 0;
    struct vb_list arrived;
    vb_list_move(&arrived, &to_self);
    VB_LIST_EACH (link, &arrived) {
        struct copy *copy = VB_CONTAINER(link, struct copy, outgoing.link);
        vb_packet_deliver(self, copy->kind, copy->bytes, copy->size);
        free(copy);
    }
    return true;
}

bool vb_packet_poll(void)
{
    bool happened = !vb_list_is_empty(&to_self) && poll_self();
    return (!vb_list_is_empty(&backlogged) && poll_backlogs()) || happened;
}

bool vb_packet_has_backlog(void)
{
    return !vb_list_is_empty(&backlogged) || !vb_list_is_empty(&to_self);
}

void vb_packet_each_backlogged(void (*visit)(struct vb_peer *peer, void *context), void *context)
{
    VB_LIST_EACH (link, &backlogged)
        visit(VB_CONTAINER(link, struct vb_peer, backlog_link), context);
}
