// One-sided communication.
#pragma once

#include "checker/operation.h"

void vb_windows_listen(void);

// Around every call. The first comes after vb_requests_enter(), and the second after
// vb_requests_leave().
void vb_windows_enter(struct vb_checked_call *call);
void vb_windows_leave(struct vb_checked_call *call);

// For an operation with an `access`, which this clears. `completion` is NULL if the request was
// only freed.
void vb_windows_end_request(struct vb_checked_operation *operation,
                            const struct vb_site *completion);
