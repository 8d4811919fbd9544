// The fault-tolerance extension.
#include "comm/repair.h"
#include "generated/faults.h"
#include "p2p/wait.h"

// This and the next make progress, since a program may call nothing else while it waits for news.
int vb_api_comm_is_revoked(struct vb_comm *comm, int *flag)
{
    if (!comm->revoked)
        vb_progress_or_yield(comm->endpoint, NULL);
    *flag = comm->revoked;
    return MPI_SUCCESS;
}

int vb_api_comm_get_failed(struct vb_comm *comm, struct vb_group **failedgrp)
{
    vb_progress_or_yield(comm->endpoint, NULL);
    *failedgrp = vb_group_retain(vb_comm_failed(comm));
    return MPI_SUCCESS;
}

int vb_api_comm_ack_failed(struct vb_comm *comm, int num_to_ack, int *num_acked)
{
    int64_t wanted = vb_min(num_to_ack, vb_comm_failed(comm)->size);
    *num_acked = comm->acknowledged = (int)vb_max(comm->acknowledged, wanted);
    return MPI_SUCCESS;
}

int vb_api_comm_failure_get_acked(struct vb_comm *comm, struct vb_group **failedgrp)
{
    int first[1][3] = {{0, comm->acknowledged - 1, 1}};
    return vb_group_include_ranges(comm->failed, comm->acknowledged > 0, first, failedgrp);
}
