// The allocation that mpirun may run in: its hosts, and what the scheduler sets for each of them.
#pragma once

#include "tools/mpirun/host_list.h"

// Outside an allocation the list stays empty. False with vb_failure().
bool scheduler_find_hosts(struct host_list *list);

// The scheduler's name for this host, or NULL.
const char *scheduler_host_name(void);

// Ours, but for what describes this host. The caller frees the list, and not the texts.
char **scheduler_environment_for_other_hosts(void);
