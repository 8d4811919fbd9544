// Going on after failures: the ULFM calls. Results are error classes.
#pragma once

#include "core/comm.h"
#include "core/request.h"

// Ends the communicator's operations everywhere, now and for good. Not collective.
void vb_comm_revoke(struct vb_comm *comm);

// Revokes a window's or a file's own communicator because of `error`. Its text goes to the others
// too: one of them may end the job before this rank has said why.
// Without all locks, it takes effect in a coming round of progress.
void vb_comm_revoke_for(struct vb_comm *comm, int error);

// For an error's text: who gave up, and why.
const char *vb_revocation_cause(const struct vb_comm *comm);

// Collective over the living, in a revoked communicator too. `*flag` becomes the AND of what was
// given (in an intercommunicator, by the remote group), even if the outcome is
// MPIX_ERR_PROC_FAILED: that means a failure that not everyone had acknowledged.
struct vb_request *vb_comm_iagree(struct vb_comm *comm, int *flag);
int vb_comm_agree(struct vb_comm *comm, int *flag);

// Likewise collective: a communicator of the living.
int vb_comm_shrink(struct vb_comm *comm, struct vb_comm **made);
