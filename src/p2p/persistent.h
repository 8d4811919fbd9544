// Persistent sends and receives. Each start is a nonblocking call with the stored arguments.
#pragma once

#include "p2p/p2p.h"

enum vb_send_mode { VB_SEND_STANDARD, VB_SEND_SYNCHRONOUS, VB_SEND_BUFFERED };

int vb_send_init(const void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                 struct vb_comm *comm, enum vb_send_mode mode, struct vb_request **request);
int vb_receive_init(void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                    struct vb_comm *comm, struct vb_request **request);
