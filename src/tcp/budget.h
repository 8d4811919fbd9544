// Connections are a budget of descriptors. Beyond it the least recently used is evicted: each end
// sends VB_TCP_CLOSE as its last frame and, once it has read the other's, ends its stream. So
// an end that closes knows that all it sent has been read, and a later connection keeps the order.
#pragma once

#include "tcp/connection.h"

int vb_tcp_budget(void);

// Our own calls leave some of it to callers, or two ranks could turn each other away for ever.
bool vb_tcp_may_call(void);
bool vb_tcp_may_answer(void);

// Evicts for that, and for vb_tcp.waiting.
void vb_tcp_make_room(void);

// If the error says that the program has taken the descriptors, lowers the budget for a while.
// False if that cannot help.
bool vb_tcp_note_shortage(int error);
