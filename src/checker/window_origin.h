// An origin's checker: it checks each access's arguments, guards its buffers until it is complete,
// and logs it for the target.
#pragma once

#include "checker/operation.h"
#include "checker/window_state.h"

// Around a put, a get or an accumulate.
void vb_access_enter(struct vb_checked_call *call);
void vb_access_leave(struct vb_checked_call *call);

// After MPI_Win_lock.
void vb_access_note_lock(struct vb_checked_call *call);

// For all targets if `rank` is MPI_UNDEFINED. `kinds` has a bit for each enum vb_open_kind that the
// call ends at the target. It must come before the library's work: after that, the next epoch's
// puts may have changed a buffer that lies in a window.
void vb_accesses_complete(struct vb_checked_window *window, int rank, unsigned kinds,
                          const struct vb_site *completion);

// For a window that is gone.
void vb_accesses_forget(struct vb_checked_window *window);

// For an operation with an `access`, which this clears. `completion` is NULL if the request was
// only freed.
void vb_access_end_request(struct vb_checked_operation *operation,
                           const struct vb_site *completion);
