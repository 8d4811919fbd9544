// Partitioned requests: their type signatures, and the partitions that are marked ready.
#pragma once

#include "checker/operation.h"

void vb_partitions_listen(void);

// Once MPI_Psend_init or MPI_Precv_init has succeeded.
void vb_partitions_compare(struct vb_checked_call *call);

// For a call that may be one of the MPI_Pready family, with the operation of its request.
void vb_partitions_guard(struct vb_checked_call *call, struct vb_checked_operation *operation);
