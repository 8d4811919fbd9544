// Messages that came before their receives, and the budget for them.
#pragma once

#include "p2p/match.h"
#include "p2p/packet.h"

void vb_unexpected_listen(void);

// Room, within the budget, for a message's first packet of `size` bytes, of which `filled` are at
// hand. Those include its header.
struct vb_unexpected *vb_unexpected_new(struct vb_peer *from, uint8_t kind, const void *packet,
                                        size_t filled, size_t size);

// Queues it once it is whole, or frees it if no receive can come.
void vb_unexpected_keep(struct vb_unexpected *message);

// The queued RTS of that send, or NULL.
struct vb_unexpected *vb_unexpected_find_rts(const struct vb_peer *from, uint64_t send);

// Set by p2p/notes.c.
VB_EXTERN void (*vb_noted_message_dequeued)(const struct vb_unexpected *message);

void vb_unexpected_dequeue(struct vb_unexpected *message);
void vb_unexpected_free(struct vb_unexpected *message);

// Discards the eager messages of a revoked context. Senders withdraw the others.
void vb_unexpected_drop(struct vb_endpoint *endpoint, uint64_t context);

// Adds to their communicators' gauges the messages that came before those were made.
void vb_unexpected_count_early(void);

static inline const void *vb_unexpected_packet(const struct vb_unexpected *message)
{
    return (const char *)message + offsetof(struct vb_unexpected, envelope);
}

// The size of the whole message.
static inline int64_t vb_unexpected_bytes(const struct vb_unexpected *message)
{
    if (message->kind == VB_PACKET_EAGER)
        return (int64_t)(message->size - sizeof message->envelope);
    return ((const struct vb_rts *)vb_unexpected_packet(message))->size;
}
