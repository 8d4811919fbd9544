// The Flux instance that mpirun may run in. Flux describes it by commands, and not by variables.
#pragma once

#include "tools/mpirun/host_list.h"

bool flux_is_present(void);

// The instance's resources are ours to use: we are not in one of its jobs.
bool flux_is_allocation(void);

// With a slot for each core. Outside an allocation the list stays empty. False with vb_failure().
bool flux_find_hosts(struct host_list *list);

// The rank of the host's broker, or -1.
int flux_number(const char *host);
