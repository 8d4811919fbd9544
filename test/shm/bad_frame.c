// A frame that is too large for its ring fails its writer, and is not delivered. A reference to
// a slot that the spools lack, or to more than one holds, finds none.
//
// build: unit
// run: ranks=2 on=shm VERBATIM_SHM_SPOOL_SIZE=128K
#include "bare.h"
#include "shm/spool.h"

static int arrived;

static void receive(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind,
                    VB_UNUSED const void *bytes, VB_UNUSED size_t size)
{
    arrived++;
}

static void write_badly(struct vb_peer *reader)
{
    send_word(reader->id, 0, false);
    CHECK(!vb_spool_claim_next(reader->shm)); // It only offers the spool.
    vb_ring_publish(&reader->shm->out, reader->shm->out.at, 0, UINT16_MAX, VB_CACHE_LINE);
    send_delayed_datagrams();
}

static void read_all(struct vb_peer *writer)
{
    while (!writer->failure || !writer->shm->spooling.theirs.base)
        if (!vb_shm_transport.poll())
            await_datagrams();
    CHECK_CONTAINS(writer->failure, "too large for its ring");
    const struct vb_spooling *spooling = &writer->shm->spooling;
    typedef struct vb_spool_reference reference;
    CHECK(vb_spool_find(spooling, (reference){1, .header_size = 8, .size = VB_SPOOL_PIECE + 8}));
    CHECK(!vb_spool_find(spooling, (reference){1, .header_size = 8, .size = VB_SPOOL_PIECE + 9}));
    CHECK(!vb_spool_find(spooling, (reference){1, .header_size = VB_SPOOL_HEADER_MAX + 8}));
    CHECK(!vb_spool_find(spooling, (reference){.number = 2}));
    CHECK(!vb_spool_find(spooling, (reference){.is_readers = true}));
    vb_shm_transport.disconnect(writer);
    CHECK_EQ(arrived, 1);
}

int main(void)
{
    start_bare(receive);
    (vb_boot.rank ? read_all : write_badly)(vb_peer_get(1 - vb_boot.rank));
    CHECK(vb_launcher->fence());
    return 0;
}
