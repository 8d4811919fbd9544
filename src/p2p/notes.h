// A note travels just ahead of a message, and is handed over when that has met its fate. The
// protocols know nothing of notes: this file stands in front of their handlers.
#pragma once

#include "p2p/match.h"
#include "p2p/packet.h"

struct vb_note {
    struct vb_envelope envelope;
    int64_t message_bytes;
    // The notes of one batch may all precede its messages. A message that has not come by the next
    // batch never will.
    uint64_t batch;
};

enum vb_note_event {
    VB_NOTE_CAME,     // Its message has not yet. Each note has this, and then one of the others.
    VB_NOTE_MATCHED,  // With a receive that was posted.
    VB_NOTE_DEQUEUED, // By a receive or a probe on this thread, or as cancelled.
    VB_NOTE_DEQUEUED_EAGER, // The same for one that cannot be cancelled, and so may be discarded.
    VB_NOTE_ORPHANED,       // Its message was never sent.
};

// It runs with the process's lock, and may change the note. That is the start of what was sent.
typedef void vb_note_handler(enum vb_note_event event, struct vb_peer *from, struct vb_note *note);

void vb_notes_listen(vb_note_handler *handler, size_t least_size);

// With all locks, before a second thread can take packets. A note that comes earlier does it too.
void vb_notes_start(void);

// How many packets of each kind have come since then.
VB_EXTERN _Atomic uint64_t vb_packets_seen[UINT8_MAX + 1];

// `peer` is the sibling that will carry the message. In all, at most VB_PACKET_SMALL bytes.
void vb_note_send(struct vb_peer *peer, const struct vb_note *note, size_t size, const char *text,
                  bool urgent);

// Those that have had only their first event. With all locks.
void vb_each_waiting_note(void (*visit)(struct vb_peer *from, struct vb_note *note));
