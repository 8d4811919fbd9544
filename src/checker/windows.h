// One-sided communication: passes each call to the checks that concern it.
#pragma once

#include "checker/call.h"

void vb_windows_listen(void);

// Around every call. The first comes before vb_requests_enter(), since it may wait; the second
// after vb_requests_leave().
void vb_windows_enter(struct vb_checked_call *call);
void vb_windows_leave(struct vb_checked_call *call);
