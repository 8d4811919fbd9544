#include "checker/channel.h"
#include "util/map.h"
#include "util/memory.h"
#include <string.h>

static vb_topic_handler *handlers[VB_TOPICS];

static void take_packet(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                        size_t size)
{
    static struct vb_map inputs; // By peer, while a message is incomplete.
    struct vb_bytes *input =
        vb_map_remove(&inputs, vb_key((uintptr_t)from)) ?: VB_NEW(struct vb_bytes);
    vb_bytes_append(input, bytes, size);
    for (struct vb_reader message; !from->failure && vb_wire_take(input, &message);) {
        vb_topic_handler *handler = handlers[vb_wire_get_below(&message, VB_TOPICS)];
        if (handler && !message.bad)
            handler(from, &message);
        if (!handler || message.bad)
            vb_peer_reject(from, "a malformed message of the checker's");
    }
    if (vb_bytes_size(input)) {
        vb_map_put(&inputs, vb_key((uintptr_t)from), input);
        return;
    }
    vb_bytes_free(input);
    free(input);
}

void vb_channel_listen(enum vb_topic topic, vb_topic_handler *handler)
{
    handlers[topic] = handler;
    vb_packet_listen_exclusively(VB_PACKET_CHECKER, take_packet, 1);
}

void vb_channel_send(struct vb_peer *peer, struct vb_bytes *message)
{
    vb_wire_end(message);
    while (vb_bytes_size(message)) {
        size_t size = vb_min((int64_t)vb_bytes_size(message), VB_PACKET_SMALL);
        vb_packet_send(peer, VB_PACKET_CHECKER, NULL, 0, vb_bytes_front(message), size, true);
        vb_bytes_consume(message, size);
    }
    vb_bytes_free(message);
}

bool vb_channel_get(struct vb_reader *message, void *to, size_t size)
{
    size_t sent;
    const char *bytes = vb_wire_get_bytes(message, &sent);
    message->bad |= sent != size;
    if (!message->bad)
        memcpy(to, bytes, size);
    return !message->bad;
}
