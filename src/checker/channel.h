// What the checkers of two ranks tell each other: messages as in boot/wire.h, of any size and in
// order. A rank takes them in its progress, under all locks, whatever its program does.
#pragma once

#include "boot/wire.h"
#include "p2p/packet.h"

enum vb_topic {
    // checker/findings.c and summary.c
    VB_TOPIC_CLAIM,
    VB_TOPIC_GRANT,
    VB_TOPIC_PRINTED,
    VB_TOPIC_SUMMARY,
    // checker/wait_state.c and deadlock.c
    VB_TOPIC_QUESTION,
    VB_TOPIC_ANSWER,
    VB_TOPIC_PING,
    VB_TOPIC_PONG,
    VB_TOPIC_RELEASE,

    VB_TOPIC_DISAGREEMENT,
    VB_TOPIC_PARTITIONS,
    VB_TOPIC_WINDOW,
    VB_TOPIC_WINDOW_ACK,
    VB_TOPICS
};

typedef void vb_topic_handler(struct vb_peer *from, struct vb_reader *message);

void vb_channel_listen(enum vb_topic topic, vb_topic_handler *handler);

// Ends, sends and frees a message that began with vb_wire_begin(topic).
void vb_channel_send(struct vb_peer *peer, struct vb_bytes *message);

// Copies a field that vb_wire_put_bytes() wrote. False, with a bad reader, if it has another size.
bool vb_channel_get(struct vb_reader *message, void *to, size_t size);
