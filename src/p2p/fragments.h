// An eager message that is too large for one packet. Its fragments leave in a row: no other message
// to that peer comes between them.
#pragma once

#include "p2p/transfer.h"

struct vb_fragment_header {
    int64_t position;
    struct vb_rts message; // `send` is 0 unless it is synchronous.
};

void vb_fragments_listen(void);

// Sends as many of a queued send's fragments as there is room for. True once all have left.
bool vb_fragments_emit(struct vb_transfer *send);
