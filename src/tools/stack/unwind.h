// Finding the frames of another process's thread. Nothing here changes that thread.
#pragma once

#include "boot/crash.h"
#include <elfutils/libdwfl.h>

enum { MOST_FRAMES = 4096 };

// The innermost first. A caller's address is within its call.
struct stack {
    Dwfl *modules;
    int count;
    Dwarf_Addr addresses[MOST_FRAMES];
};

// From the registers and the memory that it has handed over, which needs no right to trace it.
void unwind_crashed(struct stack *stack, const struct vb_crash *crash);

// Stops the thread for a moment. False with vb_failure(). The first call for a process needs
// unwind_attach() before it.
bool unwind_attach(Dwfl *modules, pid_t thread);
bool unwind_running(struct stack *stack, pid_t thread);
