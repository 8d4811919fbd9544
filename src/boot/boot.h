// This process's place in its job, and its launcher. Failures return false with vb_failure().
#pragma once

#include "util/compiler.h"

VB_EXTERN struct vb_boot {
    uint64_t job; // The same on all its ranks, and unlike any other job's.
    int rank, size;
    int local_rank, local_size; // Among the job's ranks on this host, or pretend host.
    int host_count;
    int app_number, universe_size;
    bool oversubscribed;          // Some of the job's ranks on the real host must share processors.
    bool fault_tolerant;          // The launcher lets the job go on after a rank fails.
    bool needs_all_addresses;     // The launcher gives none once MPI has ended for the first time.
    _Atomic bool is_fetching;     // The launcher has been asked for an address.
    bool is_in_use;               // See vb_boot_begin_use().
    char *host_map, *parent_port; // From our own mpirun, or NULL.
} vb_boot;

// Finds the launcher, fills vb_boot and calls vb_diagnostic_identify(). Later calls do nothing.
bool vb_boot_start(void);

// Publishes vb_own_address (boot/directory.h) and waits until all ranks of the job have. Once.
// Only then is vb_boot.oversubscribed known. If uniform settings differ, some rank gets false.
bool vb_boot_publish_address(void);

// Whether MPI is in use: a process that exits while it is has failed, whatever its exit code.
// Otherwise it may end in any way.
bool vb_boot_begin_use(void);
void vb_boot_end_use(void);

// Ends the whole job. The cause has been printed.
_Noreturn void vb_boot_abort(int exit_code);
