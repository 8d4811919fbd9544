// Bulk data behind a header, in as many packets as it takes. Where the transport has payloads, it
// goes straight from and to its buffers. A header starts with the int64_t position of its data.
#pragma once

#include "dt/cursor.h"
#include "p2p/packet.h"

// For shorter runs, the kernel's cost for each outweighs a copy.
#define VB_PAYLOAD_RUN_MIN VB_KIB

static inline bool vb_peer_takes_payloads(const struct vb_peer *peer)
{
    return peer->transport->payload_room;
}

static inline bool vb_cursor_suits_kernel(const struct vb_cursor *cursor)
{
    return !cursor->memory &&
           (vb_cursor_is_dense(cursor) || vb_cursor_block_size(cursor) >= VB_PAYLOAD_RUN_MIN);
}

static inline bool vb_payload_goes_straight(const struct vb_peer *peer,
                                            const struct vb_cursor *data, int64_t bytes)
{
    return vb_peer_takes_payloads(peer) && bytes > VB_PAYLOAD_MIN && vb_cursor_suits_kernel(data);
}

struct vb_payload_header {
    uint8_t kind;
    const void *bytes;
    size_t size; // A multiple of 8.
    bool urgent; // Holds for the last packet.
};

// Where vb_packet_reserve() may be called: sends one packet with some of the next `bytes`. Gives
// how many, or 0 if there is no room now.
int64_t vb_payload_send(struct vb_peer *peer, struct vb_payload_header header,
                        struct vb_cursor *data, int64_t bytes);

// For a handler that has taken the data in its packet: takes what more has come, up to `most`.
int64_t vb_payload_read(struct vb_peer *from, struct vb_cursor *to, int64_t most);

static inline int64_t vb_payload_read_on(struct vb_peer *from, struct vb_cursor *to, int64_t most)
{
    return vb_unlikely(from->payload_left) ? vb_payload_read(from, to, most) : 0;
}
