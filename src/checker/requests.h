// Follows operations from the calls that make them to the calls that complete them.
#pragma once

#include "checker/operation.h"

// The first may hold the call, and so may the third, which comes after all other checks.
void vb_requests_enter(struct vb_checked_call *call);
void vb_requests_leave(struct vb_checked_call *call);
void vb_requests_hold_and_release(struct vb_checked_call *call);

// As MPI ends: those whose handles the program still has.
void vb_requests_report_left(void);
