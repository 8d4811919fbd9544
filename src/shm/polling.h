// Which incoming rings are polled. One that stays silent is left out, and its writer then announces
// its next packet at the reader's doorbell: one word that all its writers share.
#pragma once

#include "shm/connection.h"

VB_EXTERN struct vb_polling {
    struct vb_shm_connections polled;
    _Atomic uint64_t *doorbell;
    uint64_t looks, review_at; // Looks at rings and at the doorbell, which serve as a clock.
} vb_polling;

// For a connection whose incoming ring has just been mapped, or is about to be unmapped.
void vb_polling_add(struct vb_shm_connection *connection);
void vb_polling_remove(struct vb_shm_connection *connection);

void vb_polling_answer_doorbell(void);
VB_COLD void vb_polling_review(void);

// Before each look at the polled rings.
static inline void vb_polling_update(void)
{
    if (vb_unlikely(atomic_load_explicit(vb_polling.doorbell, memory_order_relaxed)))
        vb_polling_answer_doorbell();
    vb_polling.looks += vb_polling.polled.count + 1;
    if (vb_unlikely(vb_polling.looks >= vb_polling.review_at))
        vb_polling_review();
}

// Polls the connection's ring again, if its writer has used it since it was left out.
void vb_polling_resume(struct vb_shm_connection *connection);

// Asks every writer for `wake`. The next poll then finds all packets that they sent before seeing
// it.
void vb_polling_arm(uint32_t wake);

// The writer's side. Without the reader's doorbell, it is to wake the reader by a datagram instead.
void vb_doorbell_attach(struct vb_shm_connection *connection, int fd, uint64_t bit);
bool vb_doorbell_ring(const struct vb_shm_connection *connection);
