// What a failed peer or a revoked communicator does to the messages that wait.
#pragma once

#include "p2p/transfer.h"

// The second fails all that waits for each newly failed peer. It needs all locks.
bool vb_has_peers_to_close(void);
void vb_close_failed_peers(void);

// Has `end` take each posted or unfinished transfer that passes `test`, with that class and
// vb_failure().
typedef bool vb_transfer_test(const struct vb_transfer *transfer, const void *context);
void vb_end_transfers(struct vb_endpoint *endpoint, vb_transfer_test *test, const void *context,
                      void (*end)(struct vb_transfer *, int), int error_class);

void vb_failure_start(void);
