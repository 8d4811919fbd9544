// Which incoming rings are polled. One that stays silent is left out, and its writer then announces
// its next packet at the reader's doorbell: one word that all its writers share.
#pragma once

#include "shm/connection.h"

#define VB_DOORBELL_BITS 64

// Each endpoint has its own rings and doorbell.
VB_EXTERN struct vb_polling {
    _Alignas(2 * VB_CACHE_LINE) struct vb_shm_connections polled;
    struct vb_shm_connections stalled; // Those whose outgoing rings may be full.
    _Atomic uint64_t *doorbell;
    uint64_t looks, review_at; // Looks at rings and at the doorbell, which serve as a clock.
    struct vb_shm_connections readers;
    struct vb_segment doorbell_segment;
    unsigned doorbell_offers;
    struct vb_shm_connections by_bit[VB_DOORBELL_BITS];
} vb_pollings[VB_ENDPOINTS];

static inline struct vb_polling *vb_polling_of(const struct vb_shm_connection *connection)
{
    return &vb_pollings[connection->peer->endpoint_index];
}

void vb_polling_open(struct vb_polling *polling);

// For a connection whose incoming ring has just been mapped, or is about to be unmapped.
void vb_polling_add(struct vb_shm_connection *connection);
void vb_polling_remove(struct vb_shm_connection *connection);

void vb_polling_answer_doorbell(struct vb_polling *polling);
VB_COLD void vb_polling_review(struct vb_polling *polling);

// Before each look at the polled rings.
static inline void vb_polling_update(struct vb_polling *polling)
{
    if (vb_unlikely(atomic_load_explicit(polling->doorbell, memory_order_relaxed)))
        vb_polling_answer_doorbell(polling);
    polling->looks += polling->polled.count + 1;
    if (vb_unlikely(polling->looks >= polling->review_at))
        vb_polling_review(polling);
}

// Polls the connection's ring again, if its writer has used it since it was left out.
void vb_polling_resume(struct vb_shm_connection *connection);

// Asks every writer for `wake`. The next poll then finds all packets that they sent before seeing
// it.
void vb_polling_arm(struct vb_polling *polling, uint32_t wake);

// The writer's side. Without the reader's doorbell, it is to wake the reader by a datagram instead.
void vb_doorbell_attach(struct vb_shm_connection *connection, int fd, uint64_t bit);
bool vb_doorbell_ring(const struct vb_shm_connection *connection);
