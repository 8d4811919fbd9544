// The rank's one TCP port. Of a caller, only the first VB_TCP_CALL_SIZE bytes are read until their
// tag has proved it. Anybody else is hung up on.
#pragma once

#include "util/compiler.h"

VB_EXTERN struct vb_transport vb_tcp_transport;

// Opens the port, once, and fills vb_own_address.tcp. False with vb_failure().
bool vb_tcp_listen(void);

// The same, and lets peers in from now on.
bool vb_tcp_admit(void);

void vb_tcp_stop_listening(void);

// Whether the poll set has had an event for us since the last call.
bool vb_tcp_was_woken(void);
