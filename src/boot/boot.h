// This process's place in its job, and its launcher. Failures return false with vb_failure().
#pragma once

#include "util/compiler.h"

VB_EXTERN struct vb_boot {
    uint64_t job; // The same on all its ranks, and unlike any other job's.
    int rank, size;
    int local_rank, local_size; // Among the job's ranks on this host, or pretend host.
    int host_count;
    int app_number, universe_size;
    int launcher_pid;    // An ancestor of all ranks on this host; not above 0 if that is unknown.
    bool is_ranks_child; // A running rank has started this program, which is a job of one.
    bool oversubscribed; // Some of the job's ranks on the real host must share processors.
    bool fault_tolerant; // The launcher lets the job go on after a rank fails.
    bool needs_all_addresses; // The launcher gives none once MPI has ended for the first time.
    bool needs_own_barrier;   // It has no fence: make a barrier before vb_boot_await_job().
    bool awaits_all;          // MPI_Init has begun to wait for that fence or barrier.
    bool all_have_started;    // All ranks have published their addresses: the fence is behind us.
    _Atomic bool is_fetching; // The launcher is about to give an address.
    bool is_in_use;           // See vb_boot_begin_use().
    char *host_map, *parent_port; // From our own mpirun, or NULL.
} vb_boot;

// Finds the launcher, fills vb_boot and calls vb_diagnostic_identify(). Later calls do nothing.
bool vb_boot_start(void);

// Publishes vb_own_address (boot/directory.h), once. It waits for the job only under a launcher
// that shows no address before that.
bool vb_boot_publish_address(void);

// Publishes too, and lets go of the lock until all ranks of the job have come here. Only then is
// vb_boot.oversubscribed certain. If uniform settings differ, some rank gets false.
bool vb_boot_await_job(void);

// Whether MPI is in use: a process that exits while it is has failed, whatever its exit code.
// Otherwise it may end in any way.
bool vb_boot_begin_use(void);
void vb_boot_end_use(void);

// Lets the job run to its end, and then gives it this exit code in place of 0.
void vb_boot_deny_success(int exit_code);

// Ends the whole job. The cause has been printed.
_Noreturn void vb_boot_abort(int exit_code);
