// Point-to-point messages. Each has a note ahead of it (p2p/notes.h), with its type signature and
// its site. The receiver compares that with the receive that takes it, and answers.
#pragma once

#include "checker/operation.h"

void vb_messages_listen(void);

// Gives the call's operation its messages, and checks one that a probe has matched.
void vb_messages_describe(struct vb_checked_call *call, struct vb_checked_operation *operation);

// Just before the library starts it.
void vb_messages_begin(struct vb_checked_operation *operation);

// Its receive can match no more. If the request is only freed, it still can.
void vb_messages_withdraw(struct vb_checked_operation *operation);
void vb_messages_abandon(struct vb_checked_operation *operation);

// Holds the call until a send in the standard mode has met its receive, or its receiver has been
// busy with other calls for a while.
void vb_messages_hold(struct vb_checked_operation *operation);

void vb_messages_free(struct vb_checked_operation *operation);

// At the end of each call.
void vb_messages_leave(struct vb_checked_call *call);

// In MPI_Finalize. From the first to the second, no sender is held for us. The first waits until
// all that we have sent has arrived.
void vb_messages_begin_closing(void);
void vb_messages_end_closing(void);

// Messages that no receive has taken, and freed receives that no message has come for.
void vb_messages_report_unmatched(void);
