// The stack of a rank that crashes or aborts. The rank only hands its registers and its memory to
// another program (util/stack_tool.h), which tells mpirun, or else the standard error.
#pragma once

#include "util/compiler.h"
#include <signal.h>
#include <ucontext.h>

struct vb_crash {
    int rank;
    pid_t thread;
    int memory_fd; // Inherited.
    bool is_for_mpirun;
    int signal;    // 0 for an abort.
    bool is_fault; // The signal is the kernel's own, and `address` has a meaning.
    unsigned long address;
    mcontext_t context;
};

// Once MPI is open. It takes only those signals that the program and its runtime have left alone.
void vb_crash_watch(void);

// Before the job is ended for something that this thread's MPI call did.
void vb_crash_show_stack(void);
