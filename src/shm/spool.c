#include "shm/spool.h"
#include "shm/connection.h"
#include "shm/datagram.h"
#include "util/setting.h"

#define SLOTS_MAX 128

static int64_t spool_size = 2 * VB_MIB;
VB_SETTING(spool_size, "SHM_SPOOL_SIZE", VB_SIZE, .max = SLOTS_MAX * VB_SPOOL_PIECE,
           .help = "Memory through which a rank sends large messages to all peers on its host. "
                   "About twice a core's own cache is fastest. With 0 it uses its "
                   "rings, and the slots in which peers have written to it.");

static struct vb_segment own;
static _Atomic uint32_t slot_count;
static struct vb_endpoint_count next_slots[VB_ENDPOINTS]; // The endpoints share the spool.

VB_NOINLINE static VB_COLD void offer_spool(struct vb_shm_connection *connection)
{
    vb_lock_process();
    connection->spooling.was_offered = true;
    size_t slots = spool_size / VB_SPOOL_PIECE;
    if (!slot_count && slots && vb_segment_create(&own, slots * sizeof(struct vb_spool_slot)))
        slot_count = slots;
    if (slot_count)
        vb_datagram_send(connection->peer,
                         (struct vb_datagram){.kind = VB_DATAGRAM_SPOOL, .size = own.size}, own.fd);
}

void vb_spool_attach(struct vb_shm_connection *connection, int fd, size_t size)
{
    vb_segment_map(&connection->spooling.theirs, fd, size);
    vb_spool_confirm(connection);
}

void vb_spool_confirm(const struct vb_shm_connection *connection)
{
    if (connection->in.at.ring && connection->spooling.theirs.base)
        atomic_store_explicit(&connection->in.at.ring->reader_has_spool, true,
                              memory_order_release);
}

static bool claim(struct vb_spooling *spooling, uint16_t number, bool is_readers)
{
    struct vb_spool_slot *slots = is_readers ? spooling->theirs.base : own.base;
    if (atomic_exchange_explicit(&slots[number].is_full, true, memory_order_acquire))
        return false;
    spooling->claimed = &slots[number];
    spooling->claim = (struct vb_spool_reference){.number = number, .is_readers = is_readers};
    return true;
}

// Its owner may have taken one for another packet since.
bool vb_spool_claim_warm(struct vb_shm_connection *connection)
{
    struct vb_spooling *spooling = &connection->spooling;
    while (spooling->warm_count) {
        spooling->warm_count--;
        int at = --spooling->warm_end % (unsigned)VB_SPOOL_WARM_SLOTS;
        if (claim(spooling, spooling->warm[at].number, spooling->warm[at].is_readers))
            return spooling->is_warm = true;
    }
    return false;
}

bool vb_spool_claim_next(struct vb_shm_connection *connection)
{
    if (!atomic_load_explicit(&connection->out.at.ring->reader_has_spool, memory_order_acquire)) {
        if (!connection->spooling.was_offered)
            offer_spool(connection);
        return false;
    }
    // Full slots are passed over, since their readers may be busy for long, or dead. So many in a
    // row may just have gone out warm.
    uint64_t *next = &next_slots[connection->peer->endpoint_index].value, count = slot_count;
    struct vb_spool_slot *slots = own.base;
    connection->spooling.is_warm = false;
    for (uint64_t at = *next; at <= *next + VB_SPOOL_WARM_SLOTS; at++)
        if (!atomic_load_explicit(&slots[at % count].is_full, memory_order_relaxed) &&
            claim(&connection->spooling, at % count, false)) {
            *next = (at + 1) % count;
            vb_prefetch_to_write(&slots[*next]);
            return true;
        }
    *next = (*next + 1) % count;
    return false;
}

struct vb_spool_slot *vb_spool_find(const struct vb_spooling *spooling,
                                    struct vb_spool_reference reference)
{
    size_t count =
        reference.is_readers ? slot_count : spooling->theirs.size / sizeof(struct vb_spool_slot);
    if (reference.number >= count || reference.header_size > VB_SPOOL_HEADER_MAX ||
        reference.size > reference.header_size + VB_SPOOL_PIECE)
        return NULL;
    struct vb_spool_slot *slots = reference.is_readers ? own.base : spooling->theirs.base;
    return &slots[reference.number];
}

void vb_spool_free(struct vb_spooling *spooling, struct vb_spool_slot *slot,
                   struct vb_spool_reference reference)
{
    atomic_store_explicit(&slot->is_full, false, memory_order_release);
    int at = spooling->warm_end++ % VB_SPOOL_WARM_SLOTS;
    spooling->warm[at].number = reference.number;
    spooling->warm[at].is_readers = !reference.is_readers;
    spooling->warm_count += spooling->warm_count < VB_SPOOL_WARM_SLOTS;
}
