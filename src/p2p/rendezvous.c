#include "p2p/rendezvous.h"
#include "boot/boot.h"
#include "p2p/eager.h"
#include "p2p/offered_buffer.h"
#include "p2p/stream.h"
#include "p2p/zero_copy.h"
#include "shm/cma.h"
#include "util/setting.h"

enum { COPY_AUTO, COPY_RING, COPY_CMA };

static int64_t copy_method = COPY_AUTO;
VB_SETTING(copy_method, "P2P_SHM_COPY", VB_CHOICE, .live = true,
           .choices = (const char *const[]){"auto", "ring", "cma", NULL},
           .help = "How a large contiguous message crosses shared memory: ring (both ranks copy, "
                   "in a pipeline), cma (the receiver reads the sender's memory, where the kernel "
                   "allows it), or auto (the pipeline while the sender is there to do its part).");

static void (*watch_match)(const struct vb_transfer *receive); // Or NULL.

static size_t describe_buffer(struct vb_transfer *send, void *description)
{
    if (send->size <= send->peer->transport->one_packet_limit) // It was held back, and is streamed.
        return 0;
    if (vb_peer_has_rdma(send->peer))
        return vb_zero_copy_describe(send, description);
    if (!vb_peer_shares_memory(send->peer))
        return 0;
    char *address = vb_cursor_is_plain(&send->cursor) ? send->cursor.base : NULL;
    memcpy(description, &address, sizeof address);
    return sizeof address;
}

// Without a core for each rank, a receiver is to take a long message by itself.
static bool is_left_to_receiver(int64_t size)
{
    return vb_boot.oversubscribed && size > (int64_t)vb_shm_own_packet_max();
}

static bool sends_lead(const struct vb_transfer *send, size_t rts_size)
{
    if (!vb_peer_shares_memory(send->peer) || rts_size != VB_LEADING_RTS_SIZE)
        return false;
    if (copy_method != COPY_AUTO)
        return copy_method == COPY_RING;
    return send->size <= VB_LEAD || !is_left_to_receiver(send->size);
}

static bool send_rts(struct vb_transfer *send, const void *rts, size_t size)
{
    if (sends_lead(send, size) && vb_stream_lead(send, rts))
        return true;
    void *packet = vb_packet_reserve(send->peer, size);
    if (!packet)
        return false;
    memcpy(packet, rts, size);
    // Where the data goes to an offered buffer, the receiver has nothing to do for it.
    vb_packet_commit(send->peer, VB_PACKET_RTS, size, !vb_offer_look_for(send));
    return true;
}

bool vb_rendezvous_request(struct vb_transfer *send)
{
    struct {
        struct vb_rts header;
        uint64_t description[VB_DESCRIPTION_MAX / sizeof(uint64_t)];
    } rts;
    // Describing may register memory, so it waits until there is room.
    if (!vb_packet_reserve(send->peer, sizeof rts))
        return false;
    rts.header = (struct vb_rts){send->entry.envelope, send->id, send->size};
    vb_transfer_unpin(send); // From a try that found no room.
    size_t size = sizeof rts.header + describe_buffer(send, rts.description);
    if (!send_rts(send, &rts, size))
        return false;
    vb_count_sent(send->peer, VB_RENDEZVOUS, send->size);
    send->stage = VB_STAGE_REQUESTED;
    return true;
}

// Two cores in a pipeline beat one that pins page after page, but only while both are at hand.
static bool prefers_cma(const struct vb_transfer *receive)
{
    if (copy_method != COPY_AUTO)
        return copy_method == COPY_CMA;
    if (receive->size <= VB_LEAD && vb_stream_can_take_lead(receive))
        return false;
    return vb_shm_is_away(receive->peer) || is_left_to_receiver(receive->size);
}

static void say_taking(const struct vb_transfer *receive)
{
    vb_packet_send(receive->peer, VB_PACKET_TAKING, &receive->partner, sizeof receive->partner,
                   NULL, 0, false);
}

// If the read fails, the request for a stream may overtake this.
static void hear_taking(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                        VB_UNUSED size_t size)
{
    struct vb_transfer *send = vb_id_find(&from->endpoint->transfer_ids, *(const uint64_t *)bytes);
    if (send && send->peer == from && send->stage == VB_STAGE_REQUESTED)
        send->stage = VB_STAGE_MOVING;
}

void vb_rendezvous_listen(void)
{
    vb_packet_listen(VB_PACKET_TAKING, hear_taking, sizeof(uint64_t));
}

static bool read_from_sender(struct vb_transfer *receive, const void *description, size_t size)
{
    char *source;
    if (size != sizeof source || !vb_cursor_is_plain(&receive->cursor) || !prefers_cma(receive))
        return false;
    memcpy(&source, description, sizeof source);
    if (!source)
        return false;
    if (watch_match)
        say_taking(receive);
    for (int64_t at = 0; at < receive->size; at += VB_CMA_MAX) {
        size_t bytes = vb_min(VB_CMA_MAX, receive->size - at);
        if (!vb_cma_read(receive->peer, &(struct iovec){receive->cursor.base + at, bytes}, 1,
                         &(struct iovec){source + at, bytes}, 1))
            return false;
    }
    return true;
}

static void copy_from_self(struct vb_transfer *receive)
{
    struct vb_transfer *send = vb_transfer_named(receive->peer, receive->partner, VB_A_SEND);
    vb_assert(send);
    vb_cursor_copy(&receive->cursor, &send->cursor, receive->size);
    vb_transfer_finish_both(receive);
}

static void accept_rts(struct vb_transfer *receive, const void *description, size_t size)
{
    struct vb_peer *peer = receive->peer;
    if (receive->is_offered && !vb_offer_is_taken(receive, description, size))
        vb_transfer_drop_offer(receive);
    vb_transfer_begin(receive, VB_STAGE_MOVING);
    vb_watch_note_work();
    if (receive->is_offered) // The data comes, and then a FIN.
        return;
    if (peer->is_closed) {
        vb_transfer_finish(receive, vb_peer_error(peer));
    } else if (receive->size == 0) {
        vb_transfer_finish_both(receive);
    } else if (vb_peer_is_self(peer)) {
        copy_from_self(receive);
    } else if (vb_peer_has_rdma(peer) && receive->size > peer->transport->one_packet_limit) {
        vb_zero_copy_accept(receive, description, size);
    } else if (vb_peer_shares_memory(peer) && read_from_sender(receive, description, size)) {
        vb_transfer_finish_both(receive);
    } else {
        vb_stream_ask(receive);
    }
}

void (*vb_rendezvous_accept)(struct vb_transfer *, const void *, size_t) = accept_rts;

// A sender that takes an offer knows: it writes.
static void accept_watched(struct vb_transfer *receive, const void *description, size_t size)
{
    watch_match(receive);
    if (vb_peer_has_rdma(receive->peer) && !vb_peer_is_self(receive->peer) &&
        receive->size > receive->peer->transport->one_packet_limit &&
        !(receive->is_offered && vb_offer_is_taken(receive, description, size)))
        say_taking(receive);
    accept_rts(receive, description, size);
}

void vb_rendezvous_watch(void (*watcher)(const struct vb_transfer *receive))
{
    watch_match = watcher;
    vb_rendezvous_accept = accept_watched;
}
