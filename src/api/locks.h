// Which locks a call takes once threads run in parallel. These look at the caller's unchecked
// arguments, with no lock held. For any that are bad they give all locks, and the checks refuse
// them.
#pragma once

#include "core/request.h"
#include "osc/window.h"

// For a call that reads only what changes under all locks, so that any one will do.
#define VB_ANY_LOCK ((vb_endpoint_set)0)

static inline vb_endpoint_set vb_locks_of_comm(MPI_Comm handle)
{
    const struct vb_comm *comm = vb_comm_of(handle);
    return vb_likely(comm) ? vb_bit_of(comm->endpoint) : VB_ALL_ENDPOINTS;
}

static inline vb_endpoint_set vb_locks_of_win(MPI_Win handle)
{
    const struct vb_win *win = vb_object_of(handle, VB_KIND_WIN);
    return vb_likely(win) ? vb_bit_of(win->endpoint) : VB_ALL_ENDPOINTS;
}

static inline vb_endpoint_set vb_locks_of_requests(int count, const MPI_Request *handles)
{
    vb_endpoint_set locks = handles ? VB_ANY_LOCK : VB_ALL_ENDPOINTS;
    for (int at = 0; handles && at < count; at++) {
        const struct vb_request *request = vb_request_of(handles[at]);
        if (request && request != &vb_request_finished)
            locks |= vb_bit_of(request->endpoint);
    }
    return locks;
}

// The handle of the communicator's sibling that carries that tag, where tags are spread.
static inline MPI_Comm vb_handle_for_tag(MPI_Comm handle, int tag)
{
    struct vb_comm *comm = vb_unlikely(vb_slow_flags() & VB_SLOW_TAGS) ? vb_comm_of(handle) : NULL;
    return comm && comm->tag_endpoints && tag >= 0 ? (MPI_Comm)vb_comm_for_tag(comm, tag) : handle;
}
