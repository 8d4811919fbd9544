#include "tools/mpirun/mpir.h"
#include "util/memory.h"

typedef struct {
    const char *host_name;
    const char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_NULL, MPIR_DEBUG_SPAWNED };

#pragma GCC visibility push(default)
MPIR_PROCDESC *MPIR_proctable;
int MPIR_proctable_size;
volatile int MPIR_being_debugged, MPIR_debug_state;

// Only their presence counts: mpirun is no rank; it holds the ranks itself, so a debugger may
// attach to just some; and the library has no message queues to show.
int MPIR_i_am_starter, MPIR_partial_attach_ok, MPIR_ignore_queues;

__attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}
#pragma GCC visibility pop

static int rank_count;

bool mpir_is_debugged(void)
{
    return MPIR_being_debugged;
}

void mpir_set_size(int size)
{
    MPIR_proctable = vb_alloc_zeroed((size_t)(rank_count = size), sizeof *MPIR_proctable);
}

void mpir_set_rank(int rank, const char *host, const char *program, int pid)
{
    MPIR_proctable[rank] = (MPIR_PROCDESC){host, program, pid};
}

void mpir_announce(void)
{
    MPIR_proctable_size = rank_count;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
}
