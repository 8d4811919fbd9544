// Turns calls into the trace's records. It follows each operation from the call that starts it to
// the one that completes it, by its request or message. All of this needs all locks.
#pragma once

#include "core/call.h"

// Each thread's calls nest, and are told of during a pause too.
void vb_operations_enter(const struct vb_observation *call, const struct vb_handles *handles);
void vb_operations_leave(int64_t end, int error);
void vb_operations_pause(bool pauses);

// For a snapshot: adds the calls that are open, up to now, with what they wait for.
void vb_operations_add_unfinished(void);
