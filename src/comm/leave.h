// Giving communicators up. To those that still use one, a member that has exited looks the same as
// one that has failed, so a process stays until all have given up the communicators that it was in.
// MPI_Finalize's barrier sees to that within a job; this does for sessions and between jobs.
#pragma once

#include "core/comm.h"

// Both delete the attributes and drop the program's reference. Only disconnecting waits.
int vb_comm_free(struct vb_comm **comm);
int vb_comm_disconnect(struct vb_comm **comm);

// The end of vb_comm_free().
void vb_comm_give_up(struct vb_comm *comm);

// Leaves what remains of the session's communicators, or with NULL of the world model's; and waits
// until their other members have left too.
void vb_leave_all(struct vb_session *session);
void vb_await_members(struct vb_session *session);
