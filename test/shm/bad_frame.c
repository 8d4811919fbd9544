// A frame that is too large for its ring fails its writer, and is not delivered. A slot that the
// writer's spool lacks gives no piece.
//
// build: unit
// run: ranks=2 on=shm VERBATIM_SHM_SPOOL_SIZE=32K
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
    vb_spool_reserve(reader, &(uint32_t){0});
    vb_ring_publish(&reader->shm->out, reader->shm->out.at, 0, UINT16_MAX, VB_CACHE_LINE);
    send_delayed_datagrams();
}

static void read_all(struct vb_peer *writer)
{
    while (!writer->failure || !writer->shm->spool.base)
        if (!vb_shm_transport.poll())
            await_datagrams();
    CHECK_CONTAINS(writer->failure, "too large for its ring");
    CHECK(vb_spool_piece(writer, 1));
    CHECK(!vb_spool_piece(writer, 2) && !vb_spool_piece(writer, UINT32_MAX));
    vb_shm_transport.disconnect(writer);
    CHECK_EQ(arrived, 1);
    CHECK(!vb_spool_piece(writer, 0));
}

int main(void)
{
    start_bare(receive);
    (vb_boot.rank ? read_all : write_badly)(vb_peer_get(1 - vb_boot.rank));
    CHECK(vb_pmi2_fence());
    return 0;
}
