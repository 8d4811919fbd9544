// Packets from a process to itself, through blocks on the heap. It is also the smallest transport
// there is.
#include "transport/counters.h"
#include "util/memory.h"

#define UNPOLLED_MAX VB_MIB // Bounded, as a ring is.

#define BLOCK_BYTES (64 * VB_KIB)
#define SPARE_BLOCKS 4

struct self_packet {
    struct vb_peer *peer;
    uint32_t size;
    uint8_t kind;
    _Alignas(8) char bytes[];
};

// Packets, one after the other.
struct block {
    struct block *next;
    size_t used;
    _Alignas(8) char bytes[BLOCK_BYTES];
};

static const int64_t eager_limit = 16 * VB_KIB;
static vb_packet_handler *deliver;
static struct self_queue {
    _Alignas(2 * VB_CACHE_LINE) struct block *first;
    struct block *last, *spares;
    int blocks, spare_count;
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

static size_t span_of(size_t size)
{
    return sizeof(struct self_packet) + vb_round_up(size, 8);
}

static void add_block(struct self_queue *queue)
{
    struct block *block = queue->spares;
    if (block) {
        queue->spares = block->next;
        queue->spare_count--;
    } else {
        block = vb_alloc(sizeof *block);
    }
    block->next = NULL;
    block->used = 0;
    *(queue->first ? &queue->last->next : &queue->first) = block;
    queue->last = block;
    queue->blocks++;
}

static void *reserve(struct vb_peer *peer, size_t size)
{
    struct self_queue *queue = &queues[peer->endpoint_index];
    if (!queue->first || queue->last->used + span_of(size) > BLOCK_BYTES) {
        if (queue->blocks > UNPOLLED_MAX / BLOCK_BYTES)
            return NULL;
        add_block(queue);
    }
    return ((struct self_packet *)(queue->last->bytes + queue->last->used))->bytes;
}

static void commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, VB_UNUSED bool urgent)
{
    struct block *block = queues[peer->endpoint_index].last;
    *(struct self_packet *)(block->bytes + block->used) = (struct self_packet){peer, size, kind};
    block->used += span_of(size);
    vb_sleepers_wake(vb_endpoint_bit(peer->endpoint_index), NULL);
}

static bool is_busy(void)
{
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        if (queues[index].first)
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

VB_NOINLINE static void deliver_all(struct self_queue *queue)
{
    struct block *arrived = queue->first;
    queue->first = NULL;
    queue->blocks = 0;
    while (arrived) {
        struct block *block = arrived;
        for (size_t at = 0; at < block->used;) {
            const struct self_packet *packet = (const void *)(block->bytes + at);
            at += span_of(packet->size);
            deliver(packet->peer, packet->kind, packet->bytes, packet->size);
        }
        arrived = block->next;
        if (queue->spare_count == SPARE_BLOCKS) {
            free(block);
        } else {
            block->next = queue->spares;
            queue->spares = block;
            queue->spare_count++;
        }
    }
}

static bool poll_endpoint(int index)
{
    if (!queues[index].first)
        return false;
    deliver_all(&queues[index]);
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
