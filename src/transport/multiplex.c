#include "transport/multiplex.h"
#include "util/memory.h"
#include <string.h>

struct multiplexer {
    struct vb_transport transport;
    _Alignas(8) char short_packet[VB_PACKET_SHORT];
};

struct vb_inbox_packet {
    struct vb_inbox_packet *next;
    int from;
    uint32_t size;
    uint8_t kind;
    _Alignas(8) char bytes[];
};

struct vb_inbox vb_inboxes[VB_ENDPOINTS];

static uint64_t forwarded;
VB_COUNTER(
    forwarded, "p2p_forwarded_packets", VB_EVENTS,
    "Packets that came by a shared connection, and were left for another thread's endpoint.");

static struct vb_transport *lock_shared(const struct vb_peer *sibling)
{
    vb_lock_process();
    return sibling->main->transport;
}

static vb_wire_kind labelled(const struct vb_peer *sibling, vb_wire_kind kind)
{
    return kind | sibling->endpoint_index << 8;
}

static size_t packet_max(struct vb_peer *peer)
{
    return lock_shared(peer)->packet_max(peer->main);
}

static void *reserve(struct vb_peer *peer, size_t size)
{
    struct vb_transport *shared = lock_shared(peer);
    if (vb_unlikely(peer->main->failure ||
                    (!shared->is_open && !vb_peer_open_transport(peer->main))))
        return NULL;
    return shared->reserve(peer->main, size);
}

static void commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent)
{
    peer->main->transport->commit(peer->main, labelled(peer, kind), size, urgent);
}

static bool send_short(struct vb_peer *peer, vb_wire_kind kind, uint32_t size)
{
    struct vb_transport *shared = lock_shared(peer);
    memcpy(shared->short_packet, peer->transport->short_packet, VB_PACKET_SHORT);
    return !peer->main->failure && shared->send_short(peer->main, labelled(peer, kind), size);
}

static void cork(struct vb_peer *peer)
{
    lock_shared(peer)->cork(peer->main);
}

static void uncork(struct vb_peer *peer)
{
    lock_shared(peer)->uncork(peer->main);
}

static void gather(struct vb_peer *peer)
{
    lock_shared(peer)->gather(peer->main);
}

static void defer(struct vb_peer *peer)
{
    lock_shared(peer)->defer(peer->main);
}

static size_t payload_room(struct vb_peer *peer, size_t wanted)
{
    return peer->main->transport->payload_room(peer->main, wanted);
}

static void commit_payload(struct vb_peer *peer, vb_wire_kind kind, size_t size,
                           const struct iovec *list, int count)
{
    peer->main->transport->commit_payload(peer->main, labelled(peer, kind), size, list, count);
}

// It is never local: only packets cross it, whatever lies beneath.
struct vb_transport *vb_multiplexer(struct vb_transport *shared, int index)
{
    if (shared->multiplexers[index])
        return shared->multiplexers[index];
    struct multiplexer *made = vb_alloc_apart(sizeof *made);
    made->transport =
        (struct vb_transport){.name = shared->name,
                              .has_rdma = shared->has_rdma,
                              .bulk_packet = shared->bulk_packet,
                              .packet_max = packet_max,
                              .reserve = reserve,
                              .commit = commit,
                              .cork = shared->cork ? cork : NULL,
                              .uncork = uncork,
                              .send_short = shared->send_short ? send_short : NULL,
                              .short_packet = made->short_packet,
                              .gather = shared->gather ? gather : NULL,
                              .defer = shared->defer ? defer : NULL,
                              .payload_room = shared->payload_room ? payload_room : NULL,
                              .commit_payload = commit_payload,
                              .is_open = true,
                              .eager_limit = shared->eager_limit,
                              .one_packet_limit = shared->one_packet_limit};
    vb_transports.is_multiplexed = true;
    return shared->multiplexers[index] = &made->transport;
}

VB_NOINLINE static void forward(int index, int from, uint8_t kind, const void *bytes, size_t size)
{
    struct vb_inbox_packet *packet = vb_alloc(sizeof *packet + size);
    *packet = (struct vb_inbox_packet){.from = from, .size = size, .kind = kind};
    memcpy(packet->bytes, bytes, size);
    while (!atomic_compare_exchange_weak(&vb_inboxes[index].newest, &packet->next, packet))
        continue;
    forwarded++;
    vb_endpoint_use(index);
    vb_watch_note_work();
}

void vb_multiplex_deliver(struct vb_peer *main, vb_wire_kind kind, const void *bytes, size_t size)
{
    int index = kind >> 8;
    if (vb_unlikely(!atomic_load_explicit(&vb_transports.is_multiplexed, memory_order_relaxed)))
        vb_transports.is_multiplexed = true;
    if (index >= VB_ENDPOINTS || main->endpoint_index) {
        vb_peer_reject(main, "a packet of an unknown kind or a wrong size");
    } else if (vb_holds(vb_endpoint_bit(index)) && vb_inbox_is_empty(index)) {
        struct vb_peer *sibling = vb_peer_on(index, main->id);
        sibling->payload_left = main->payload_left;
        vb_transports.handler(sibling, kind, bytes, size);
        sibling->payload_left = 0;
        vb_sleepers_wake(vb_endpoint_bit(index), NULL);
    } else {
        forward(index, main->id, kind, bytes, size);
    }
}

void vb_inbox_deliver(int index)
{
    struct vb_inbox_packet *oldest = NULL, *next;
    for (struct vb_inbox_packet *packet = atomic_exchange(&vb_inboxes[index].newest, NULL); packet;
         packet = next) {
        next = packet->next;
        packet->next = oldest;
        oldest = packet;
    }
    for (struct vb_inbox_packet *packet = oldest; packet; packet = next) {
        next = packet->next;
        vb_transports.handler(vb_peer_on(index, packet->from), packet->kind, packet->bytes,
                              packet->size);
        free(packet);
    }
}
