// Partitioned communication.
#pragma once

#include "p2p/p2p.h"

int vb_partitioned_init(bool is_send, const void *buffer, int partitions, int64_t count,
                        struct vb_type *type, int rank, int tag, struct vb_comm *comm,
                        struct vb_request **request);

int64_t vb_partitioned_bytes(const struct vb_request *request); // Of all its partitions.

// Before the first start: the data of all the partitions are one copy of `layout`, which has their
// size. A Fortran section's partitions are not evenly spaced.
int vb_partitioned_set_layout(struct vb_request *request, struct vb_type *layout);

int vb_partition_ready(int partition, struct vb_request *request);
int vb_partitions_ready(int first, int last, struct vb_request *request);
int vb_partition_list_ready(int length, const int *partitions, struct vb_request *request);

// `request` may be NULL.
int vb_partition_arrived(struct vb_request *request, int partition, int *flag);

// The same with no lock and unchecked arguments, if the answer is yes. Otherwise it does nothing.
bool vb_partition_has_arrived(MPI_Request handle, int partition, int *flag);

// As in api/locks.h, for the three MPI_Pready calls and MPI_Parrived.
vb_endpoint_set vb_locks_to_mark(int partition, MPI_Request handle);
vb_endpoint_set vb_locks_to_mark_range(int first, int last, MPI_Request handle);
vb_endpoint_set vb_locks_to_mark_list(int length, const int *partitions, MPI_Request handle);
vb_endpoint_set vb_locks_to_ask(MPI_Request handle, int partition, const int *flag);

// After a failure or a revocation: ends the rounds that it concerns, ready or not.
void vb_partitioned_fail_senders(void);
