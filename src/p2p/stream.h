// A rendezvous's data, packed piece by piece into packets or the spool, so that packing, moving and
// unpacking overlap. It needs no registration.
#pragma once

#include "p2p/transfer.h"

void vb_stream_listen(void);

// Sends a matched receive's CTS, for the data from where its cursor stands, or else after the lead
// if it can take that.
void vb_stream_ask(struct vb_transfer *receive);

// Within a host a message's first pieces, its lead, leave with the RTS, so that no round trip
// passes before data moves. They are dropped unless a receive is there to take the whole message.
#define VB_LEAD (128 * VB_KIB) // At most.

// Its description is the data's address, or NULL unless that is plain. The first piece follows.
#define VB_LEADING_RTS_SIZE (sizeof(struct vb_rts) + sizeof(char *))

// After false, not even the RTS has left.
bool vb_stream_lead(struct vb_transfer *send, const void *rts);

static inline bool vb_stream_can_take_lead(const struct vb_transfer *receive)
{
    return receive->peer->lead_send == receive->partner && !receive->request.status.MPI_ERROR;
}

void vb_stream_take_lead(struct vb_peer *from, int64_t position, const void *data, size_t size);
