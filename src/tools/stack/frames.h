// A stack as text, without the frames that tell users nothing.
#pragma once

#include "boot/wire.h"
#include "tools/stack/unwind.h"

// A line for each frame, the innermost first. With `hides_mpi`, one line stands for a whole call of
// MPI, so that it is the same wherever in that call the thread is.
void frames_print(struct vb_bytes *text, const struct stack *stack, bool hides_mpi);
