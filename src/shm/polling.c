// A review sets VB_RING_WANTS_DOORBELL in each ring that has been silent since the last, and leaves
// out a silent one that has it already. A writer looks at that word after each packet anyway. It
// clears the flag and then rings, so a ring that is left out either has the flag, or is announced.
//
// A writer has no fence between its packet and that look, so it may miss a flag that is just being
// set. The ring is still polled until the next review, which in practice finds such a packet. What
// makes it certain is that each review, and each sleep, looks at the rings that are left out.
#include "shm/polling.h"
#include "shm/datagram.h"

// About 100 microseconds. Ringing costs as much as a few hundred looks.
#define LOOKS_PER_REVIEW 32768

static _Atomic uint64_t no_doorbell;
struct vb_polling vb_pollings[VB_ENDPOINTS];

void vb_polling_open(struct vb_polling *polling)
{
    polling->doorbell = &no_doorbell;
    polling->review_at = LOOKS_PER_REVIEW;
}

static void start_polling(struct vb_shm_connection *connection)
{
    connection->is_polled = true;
    connection->reviewed_position = 0;
    vb_shm_connections_add(&vb_polling_of(connection)->polled, connection);
}

static void offer_doorbell(struct vb_shm_connection *connection)
{
    struct vb_polling *polling = vb_polling_of(connection);
    unsigned bit = polling->doorbell_offers++ % VB_DOORBELL_BITS;
    vb_shm_connections_add(&polling->by_bit[bit], connection);
    vb_datagram_send(connection->peer,
                     (struct vb_datagram){.kind = VB_DATAGRAM_DOORBELL, .token = bit},
                     polling->doorbell_segment.fd);
}

// A lone ring needs no doorbell. If none can be made, all rings stay polled.
void vb_polling_add(struct vb_shm_connection *connection)
{
    struct vb_polling *polling = vb_polling_of(connection);
    vb_shm_connections_add(&polling->readers, connection);
    start_polling(connection);
    if (polling->doorbell_segment.base) {
        offer_doorbell(connection);
    } else if (polling->readers.count > 1 &&
               vb_segment_create(&polling->doorbell_segment, sizeof no_doorbell)) {
        polling->doorbell = polling->doorbell_segment.base;
        for (int index = 0; index < polling->readers.count; index++)
            offer_doorbell(polling->readers.all[index]);
    }
}

void vb_polling_remove(struct vb_shm_connection *connection)
{
    struct vb_polling *polling = vb_polling_of(connection);
    vb_shm_connections_remove(&polling->readers, connection);
    vb_shm_connections_remove(&polling->polled, connection);
    for (int bit = 0; bit < VB_DOORBELL_BITS; bit++)
        vb_shm_connections_remove(&polling->by_bit[bit], connection);
}

static bool wants_doorbell(const struct vb_shm_connection *connection)
{
    return atomic_load_explicit(&connection->in.at.ring->reader_wake, memory_order_relaxed) &
           VB_RING_WANTS_DOORBELL;
}

// A blocking receive may have taken the packet that cleared the flag.
void vb_polling_resume(struct vb_shm_connection *connection)
{
    if (!connection->is_polled && connection->in.at.ring &&
        (vb_ring_peek(connection->in.at) || !wants_doorbell(connection)))
        start_polling(connection);
}

static void resume_among(const struct vb_shm_connections *set)
{
    for (int index = 0; index < set->count; index++)
        vb_polling_resume(set->all[index]);
}

void vb_polling_answer_doorbell(struct vb_polling *polling)
{
    uint64_t bits = atomic_exchange_explicit(polling->doorbell, 0, memory_order_acquire);
    for (; bits; bits &= bits - 1)
        resume_among(&polling->by_bit[__builtin_ctzll(bits)]);
}

// The last ring stays: to poll it costs next to nothing.
void vb_polling_review(struct vb_polling *polling)
{
    struct vb_shm_connections *polled = &polling->polled;
    polling->review_at = polling->looks + LOOKS_PER_REVIEW;
    for (int index = polled->count - 1;
         polling->doorbell_segment.base && index >= 0 && polled->count > 1; index--) {
        struct vb_shm_connection *connection = polled->all[index];
        if (connection->reviewed_position != connection->in.at.position) {
            connection->reviewed_position = connection->in.at.position;
        } else if (!wants_doorbell(connection)) {
            atomic_fetch_or(&connection->in.at.ring->reader_wake, VB_RING_WANTS_DOORBELL);
        } else {
            connection->is_polled = false;
            vb_shm_connections_remove_at(polled, index);
        }
    }
    resume_among(&polling->readers);
}

// This may put back a flag that the writer has just cleared, which only makes it ring once more.
void vb_polling_arm(struct vb_polling *polling, uint32_t wake)
{
    for (int index = 0; index < polling->readers.count; index++) {
        _Atomic uint32_t *word = &polling->readers.all[index]->in.at.ring->reader_wake;
        uint32_t old = atomic_load_explicit(word, memory_order_relaxed);
        uint32_t wanted = wake | (old & VB_RING_WANTS_DOORBELL);
        if (old != wanted)
            atomic_store(word, wanted);
    }
    atomic_thread_fence(memory_order_seq_cst); // Before the next look at the rings.
    resume_among(&polling->readers);
}

void vb_doorbell_attach(struct vb_shm_connection *connection, int fd, uint64_t bit)
{
    if (vb_segment_map(&connection->doorbell, fd, sizeof no_doorbell))
        connection->doorbell_bit = (uint64_t)1 << bit % VB_DOORBELL_BITS;
}

bool vb_doorbell_ring(const struct vb_shm_connection *connection)
{
    _Atomic uint64_t *word = connection->doorbell.base;
    if (word)
        atomic_fetch_or_explicit(word, connection->doorbell_bit, memory_order_release);
    return word;
}
