#include "p2p/payload.h"
#include "shm/large.h"

static int64_t send_straight(struct vb_peer *peer, struct vb_payload_header header,
                             struct vb_cursor *data, int64_t bytes)
{
    void *packet = vb_packet_reserve(peer, header.size);
    int64_t start = data->position;
    if (!packet || !(bytes = (int64_t)peer->transport->payload_room(peer, bytes)))
        return 0;
    struct iovec list[VB_PAYLOAD_RUNS_MAX];
    int count = vb_cursor_list(data, list, VB_PAYLOAD_RUNS_MAX, bytes);
    memcpy(packet, header.bytes, header.size);
    peer->transport->commit_payload(peer, header.kind, header.size, list, count);
    return data->position - start;
}

int64_t vb_payload_send(struct vb_peer *peer, struct vb_payload_header header,
                        struct vb_cursor *data, int64_t bytes)
{
    if (vb_payload_goes_straight(peer, data, bytes))
        return send_straight(peer, header, data, bytes);
    int64_t size = vb_packet_share(peer, header.size, bytes);
    char *packet = vb_packet_reserve(peer, header.size + size);
    if (!packet)
        return 0;
    vb_cursor_pack_shared(data, packet + header.size, size, vb_store_for(peer));
    memcpy(packet, header.bytes, header.size);
    vb_packet_commit(peer, header.kind, header.size + size, header.urgent && size == bytes);
    return size;
}

int64_t vb_payload_read(struct vb_peer *from, struct vb_cursor *to, int64_t most)
{
    if (most <= 0 || !vb_cursor_suits_kernel(to))
        return 0;
    struct iovec list[VB_PAYLOAD_RUNS_MAX];
    int64_t start = to->position;
    int count =
        vb_cursor_list(to, list, VB_PAYLOAD_RUNS_MAX, vb_min(most, (int64_t)from->payload_left));
    int64_t size = (int64_t)from->main->transport->read_payload(from->main, list, count);
    vb_cursor_seek(to, start + size);
    return size;
}
