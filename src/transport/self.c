// Packets from a process to itself, through the heap. It is also the smallest transport there is.
#include "transport/peer.h"
#include "util/memory.h"

#define UNPOLLED_MAX VB_MIB // Bounded, as a ring is.

struct self_packet {
    struct vb_list link;
    struct vb_peer *peer;
    uint32_t size;
    uint8_t kind;
    _Alignas(8) char bytes[];
};

static const int64_t eager_limit = 16 * VB_KIB;
static vb_packet_handler *deliver;
static struct self_queue {
    _Alignas(2 * VB_CACHE_LINE) bool has_packets;
    struct vb_list packets; // Only while it has.
    struct self_packet *reserved;
    int64_t unpolled_bytes;
} queues[VB_ENDPOINTS];

static bool open_self(vb_packet_handler *handler)
{
    deliver = handler;
    return true;
}

static size_t packet_max(VB_UNUSED struct vb_peer *peer)
{
    return eager_limit + VB_CACHE_LINE;
}

static void *reserve(struct vb_peer *peer, size_t size)
{
    struct self_queue *queue = &queues[peer->endpoint_index];
    if (queue->unpolled_bytes > UNPOLLED_MAX)
        return NULL;
    free(queue->reserved);
    queue->reserved = vb_alloc(sizeof *queue->reserved + size);
    return queue->reserved->bytes;
}

static void commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, VB_UNUSED bool urgent)
{
    struct self_queue *queue = &queues[peer->endpoint_index];
    struct self_packet *packet = queue->reserved;
    packet->peer = peer;
    packet->size = size;
    packet->kind = kind;
    if (!queue->has_packets)
        vb_list_init(&queue->packets);
    queue->has_packets = true;
    vb_list_append(&queue->packets, &packet->link);
    queue->reserved = NULL;
    queue->unpolled_bytes += (int64_t)size;
    vb_sleepers_wake(vb_endpoint_bit(peer->endpoint_index), NULL);
}

static bool is_busy(void)
{
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        if (queues[index].has_packets)
            return true;
    return false;
}

static bool is_drained(void)
{
    return !is_busy();
}

static bool serves_sibling(VB_UNUSED const struct vb_peer *peer)
{
    return true;
}

static inline bool poll_endpoint(int index)
{
    struct self_queue *queue = &queues[index];
    if (!queue->has_packets)
        return false;
    queue->has_packets = false;
    queue->unpolled_bytes = 0;
    struct vb_list arrived;
    vb_list_move(&arrived, &queue->packets);
    VB_LIST_EACH (link, &arrived) {
        struct self_packet *packet = VB_CONTAINER(link, struct self_packet, link);
        deliver(packet->peer, packet->kind, packet->bytes, packet->size);
        free(packet);
    }
    return true;
}

static bool poll_self(void)
{
    return poll_endpoint(0);
}

struct vb_transport vb_self_transport = {.name = "self",
                                         .is_local = true,
                                         .eager_setting = &eager_limit,
                                         .open = open_self,
                                         .packet_max = packet_max,
                                         .reserve = reserve,
                                         .commit = commit,
                                         .poll = poll_self,
                                         .is_busy = is_busy,
                                         .is_drained = is_drained,
                                         .serves_sibling = serves_sibling,
                                         .poll_endpoint = poll_endpoint};
VB_PROTOCOL_COUNTERS(self, eager, VB_EAGER, "to this rank itself");
VB_PROTOCOL_COUNTERS(self, rendezvous, VB_RENDEZVOUS, "to this rank itself");
