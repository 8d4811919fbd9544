// The handles and the memory that the program has got from MPI, and not given back.
#pragma once

#include "checker/call.h"

void vb_objects_enter(struct vb_checked_call *call);
void vb_objects_leave(struct vb_checked_call *call);

// As MPI ends.
void vb_objects_report_left(void);
