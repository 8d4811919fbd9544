// The Wait, Test and Request_get_status calls, on the user's handles. A handle may be null or
// inactive, and statuses may be ignored.
#pragma once

#include "core/request.h"
#include "p2p/p2p.h"

enum vb_completion {
    VB_WAIT,
    VB_TEST,
    VB_GET_STATUS, // As VB_TEST, but finished requests stay as they are.
};

int vb_wait_for_handle(MPI_Request *handle, MPI_Status *status);

static inline int vb_wait_one(MPI_Request *handle, MPI_Status *status)
{
    vb_end_burst();
    if (*handle != (MPI_Request)&vb_request_finished)
        return vb_wait_for_handle(handle, status);
    *handle = MPI_REQUEST_NULL;
    vb_status_copy(status, &vb_request_finished.status);
    return MPI_SUCCESS;
}

// `flag` may be NULL with VB_WAIT. With VB_GET_STATUS the handles are not written.
int vb_complete_one(enum vb_completion how, const MPI_Request *handle, int *flag,
                    MPI_Status *status);
int vb_complete_any(enum vb_completion how, int count, const MPI_Request *handles, int *index,
                    int *flag, MPI_Status *status);
int vb_complete_all(enum vb_completion how, int count, const MPI_Request *handles, int *flag,
                    MPI_Status *statuses);
int vb_complete_some(enum vb_completion how, int count, const MPI_Request *handles, int *done_count,
                     int *indices, MPI_Status *statuses);
