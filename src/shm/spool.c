#include "shm/spool.h"
#include "shm/datagram.h"
#include "util/setting.h"

#define SLOTS_MAX 512

struct spool {
    struct {
        _Alignas(VB_CACHE_LINE) _Atomic bool is_full; // Set by the owner, cleared by the reader.
    } flags[SLOTS_MAX];
    char pieces[][VB_SPOOL_PIECE];
};

static int64_t spool_size = 2 * VB_MIB;
VB_SETTING(spool_size, "SHM_SPOOL_SIZE", VB_SIZE, .max = SLOTS_MAX * VB_SPOOL_PIECE,
           .help = "Memory through which a rank sends large messages to all peers on its host. "
                   "About twice a core's own cache is fastest. With 0 they use the rings.");

static struct vb_segment own;
static uint32_t slot_count;
static struct vb_endpoint_count next_slots[VB_ENDPOINTS]; // The endpoints share the spool.

VB_NOINLINE static VB_COLD void offer_spool(struct vb_shm_connection *connection)
{
    vb_lock_process();
    connection->was_offered_spool = true;
    size_t slots = spool_size / VB_SPOOL_PIECE;
    if (!slot_count && slots &&
        vb_segment_create(&own, sizeof(struct spool) + slots * VB_SPOOL_PIECE))
        slot_count = slots;
    if (slot_count)
        vb_datagram_send(connection->peer,
                         (struct vb_datagram){.kind = VB_DATAGRAM_SPOOL, .size = own.size}, own.fd);
}

void vb_spool_attach(struct vb_shm_connection *connection, int fd, size_t size)
{
    if (connection->in.at.ring && vb_segment_map(&connection->spool, fd, size))
        atomic_store_explicit(&connection->in.at.ring->reader_has_spool, true,
                              memory_order_release);
}

static bool claim(_Atomic bool *is_full)
{
    if (vb_is_threaded())
        return !atomic_exchange_explicit(is_full, true, memory_order_acquire);
    if (atomic_load_explicit(is_full, memory_order_acquire))
        return false;
    atomic_store_explicit(is_full, true, memory_order_relaxed);
    return true;
}

void *vb_spool_reserve(struct vb_peer *to, uint32_t *slot)
{
    struct vb_shm_connection *connection = to->shm;
    if (!atomic_load_explicit(&connection->out.at.ring->reader_has_spool, memory_order_acquire)) {
        if (!connection->was_offered_spool)
            offer_spool(connection);
        return NULL;
    }
    // A full slot is passed over, since its reader may be busy for long, or dead.
    struct spool *spool = own.base;
    uint64_t *next = &next_slots[to->endpoint_index].value;
    uint64_t chosen = *next, following = chosen + 1 < slot_count ? chosen + 1 : 0;
    *next = following;
    *slot = chosen;
    vb_prefetch_to_write(&spool->flags[following]);
    return claim(&spool->flags[chosen].is_full) ? spool->pieces[chosen] : NULL;
}

#ifdef __SANITIZE_THREAD__
void vb_spool_filled(uint32_t slot)
{
    atomic_store_explicit(&((struct spool *)own.base)->flags[slot].is_full, true,
                          memory_order_release);
}
#endif

const void *vb_spool_piece(const struct vb_peer *from, uint32_t slot)
{
    size_t end = sizeof(struct spool) + ((size_t)slot + 1) * VB_SPOOL_PIECE;
    if (!from->shm || slot >= SLOTS_MAX || end > from->shm->spool.size)
        return NULL;
    return ((const struct spool *)from->shm->spool.base)->pieces[slot];
}

void vb_spool_release(const struct vb_peer *from, uint32_t slot)
{
    struct spool *spool = from->shm->spool.base;
    atomic_store_explicit(&spool->flags[slot].is_full, false, memory_order_release);
}
