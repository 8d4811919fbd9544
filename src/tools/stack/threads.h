// The stacks of a running process's threads, as text.
#pragma once

#include "boot/wire.h"
#include <sys/types.h>

// `first` gets the stack of its first thread, or why there is none. `others` gets each different
// stack of its further threads under a heading. The library's own threads are left out.
void threads_print(pid_t pid, struct vb_bytes *first, struct vb_bytes *others);
