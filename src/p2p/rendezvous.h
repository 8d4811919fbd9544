// The rendezvous protocol: a request-to-send (RTS) describes the buffer, and the receiver chooses
// how the data moves.
#pragma once

#include "p2p/transfer.h"

// Sends the RTS; false if there is no room.
bool vb_rendezvous_request(struct vb_transfer *send);

// Goes on with a receive that has matched one: `peer`, `partner` and `size` are set.
VB_EXTERN void (*vb_rendezvous_accept)(struct vb_transfer *receive, const void *description,
                                       size_t size);

// For statistics. From now on `watcher` hears of each such receive, and a sender is told when its
// buffer starts to be read, which it cannot see.
void vb_rendezvous_watch(void (*watcher)(const struct vb_transfer *receive));

void vb_rendezvous_listen(void);
