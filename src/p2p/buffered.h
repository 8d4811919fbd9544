// Buffered sends. A buffer is attached at a place: a communicator's or a session's `bsend`, or the
// process's.
#pragma once

#include "core/session.h"
#include "p2p/p2p.h"

VB_EXTERN void *vb_process_buffer;

// `memory` may be MPI_BUFFER_AUTOMATIC.
int vb_buffer_attach(void **place, void *memory, int64_t size);
int vb_buffer_attach_to_comm(struct vb_comm *comm, void *memory, int64_t size);

// Waits for the buffer's messages. `memory` points at a pointer.
int vb_buffer_detach(void **place, void *memory, int64_t *size);

// Detaches whatever is there, for MPI_Comm_free and the finalising calls, which end a buffer's use.
void vb_buffer_drop(void **place);

int vb_buffer_flush(void **place);
int vb_buffer_start_flush(void **place, struct vb_request **request);

int vb_buffered_send(const void *data, int64_t count, struct vb_type *type, int rank, int tag,
                     struct vb_comm *comm);
int vb_buffered_isend(const void *data, int64_t count, struct vb_type *type, int rank, int tag,
                      struct vb_comm *comm, struct vb_request **request);
