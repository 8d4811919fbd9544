// A review sets VB_RING_WANTS_DOORBELL in each ring that has been silent since the last, and leaves
// out a silent one that has it already. A writer looks at that word after each packet anyway. It
// clears the flag and then rings, so a ring that is left out either has the flag, or is announced.
//
// A writer has no fence between its packet and that look, so it may miss a flag that is just being
// set. The ring is still polled until the next review, which in practice finds such a packet. What
// makes it certain is that each review, and each sleep, looks at the rings that are left out.
#include "shm/polling.h"
#include "shm/note.h"

// About 100 microseconds. Ringing costs as much as a few hundred looks.
#define LOOKS_PER_REVIEW 32768

#define BITS 64

static _Atomic uint64_t no_doorbell;

struct vb_polling vb_polling = {.doorbell = &no_doorbell, .review_at = LOOKS_PER_REVIEW};

static struct vb_shm_links readers;
static struct vb_segment doorbell;
static struct vb_shm_links by_bit[BITS];

static void start_polling(struct vb_shm_link *link)
{
    link->is_polled = true;
    link->reviewed_position = 0;
    vb_shm_links_add(&vb_polling.polled, link);
}

static void offer_doorbell(struct vb_shm_link *link)
{
    static unsigned offers;
    unsigned bit = offers++ % BITS;
    vb_shm_links_add(&by_bit[bit], link);
    vb_note_send(link->peer, (struct vb_note){.kind = VB_NOTE_DOORBELL, .token = bit}, doorbell.fd);
}

// A lone ring needs no doorbell. If none can be made, all rings stay polled.
void vb_polling_add(struct vb_shm_link *link)
{
    vb_shm_links_add(&readers, link);
    start_polling(link);
    if (doorbell.base) {
        offer_doorbell(link);
    } else if (readers.count > 1 && vb_segment_create(&doorbell, sizeof no_doorbell)) {
        vb_polling.doorbell = doorbell.base;
        for (int index = 0; index < readers.count; index++)
            offer_doorbell(readers.all[index]);
    }
}

void vb_polling_remove(struct vb_shm_link *link)
{
    vb_shm_links_remove(&readers, link);
    vb_shm_links_remove(&vb_polling.polled, link);
    for (int bit = 0; bit < BITS; bit++)
        vb_shm_links_remove(&by_bit[bit], link);
}

static bool wants_doorbell(const struct vb_shm_link *link)
{
    return atomic_load_explicit(&link->in.at.ring->reader_wake, memory_order_relaxed) &
           VB_RING_WANTS_DOORBELL;
}

// A blocking receive may have taken the packet that cleared the flag.
void vb_polling_resume(struct vb_shm_link *link)
{
    if (!link->is_polled && link->in.at.ring &&
        (vb_ring_peek(link->in.at) || !wants_doorbell(link)))
        start_polling(link);
}

static void resume_among(const struct vb_shm_links *links)
{
    for (int index = 0; index < links->count; index++)
        vb_polling_resume(links->all[index]);
}

void vb_polling_answer_doorbell(void)
{
    uint64_t bits = atomic_exchange_explicit(vb_polling.doorbell, 0, memory_order_acquire);
    for (; bits; bits &= bits - 1)
        resume_among(&by_bit[__builtin_ctzll(bits)]);
}

// The last ring stays: to poll it costs next to nothing.
void vb_polling_review(void)
{
    struct vb_shm_links *polled = &vb_polling.polled;
    vb_polling.review_at = vb_polling.looks + LOOKS_PER_REVIEW;
    for (int index = polled->count - 1; doorbell.base && index >= 0 && polled->count > 1; index--) {
        struct vb_shm_link *link = polled->all[index];
        if (link->reviewed_position != link->in.at.position) {
            link->reviewed_position = link->in.at.position;
        } else if (!wants_doorbell(link)) {
            atomic_fetch_or(&link->in.at.ring->reader_wake, VB_RING_WANTS_DOORBELL);
        } else {
            link->is_polled = false;
            vb_shm_links_remove_at(polled, index);
        }
    }
    resume_among(&readers);
}

// This may put back a flag that the writer has just cleared, which only makes it ring once more.
void vb_polling_arm(uint32_t wake)
{
    for (int index = 0; index < readers.count; index++) {
        _Atomic uint32_t *word = &readers.all[index]->in.at.ring->reader_wake;
        uint32_t old = atomic_load_explicit(word, memory_order_relaxed);
        uint32_t wanted = wake | (old & VB_RING_WANTS_DOORBELL);
        if (old != wanted)
            atomic_store(word, wanted);
    }
    atomic_thread_fence(memory_order_seq_cst); // Before the next look at the rings.
    resume_among(&readers);
}

void vb_doorbell_attach(struct vb_shm_link *link, int fd, uint64_t bit)
{
    if (vb_segment_map(&link->doorbell, fd, sizeof no_doorbell))
        link->doorbell_bit = (uint64_t)1 << bit % BITS;
}

bool vb_doorbell_ring(const struct vb_shm_link *link)
{
    _Atomic uint64_t *word = link->doorbell.base;
    if (word)
        atomic_fetch_or_explicit(word, link->doorbell_bit, memory_order_release);
    return word;
}
