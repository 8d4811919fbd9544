// Looking at a message before receiving it.
#pragma once

#include "p2p/p2p.h"

// Waits if `flag` is NULL. With a `message`, takes what it finds out of matching.
int vb_probe(int rank, int tag, struct vb_comm *comm, int *flag, MPI_Message *message,
             MPI_Status *status);

// As in api/locks.h.
vb_endpoint_set vb_locks_of_message(const MPI_Message *handle);

int vb_message_start_receive(void *buffer, int64_t count, struct vb_type *type, MPI_Message *handle,
                             struct vb_request **request);
int vb_message_receive(void *buffer, int64_t count, struct vb_type *type, MPI_Message *message,
                       MPI_Status *status);
