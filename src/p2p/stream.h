// A rendezvous's data, packed piece by piece into packets or the spool, so that packing, moving and
// unpacking overlap. It needs no registration.
#pragma once

#include "p2p/transfer.h"

void vb_stream_listen(void);

// Sends a matched receive's CTS, for the data from where its cursor stands.
void vb_stream_ask(struct vb_transfer *receive);
