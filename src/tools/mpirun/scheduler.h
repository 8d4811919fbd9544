// The allocation that mpirun may run in: its hosts, and what the scheduler sets for each of them.
#pragma once

#include "tools/mpirun/host_list.h"

// Outside an allocation the list stays empty. False with vb_failure().
bool scheduler_find_hosts(struct host_list *list);

// The scheduler's name for this host, or NULL.
const char *scheduler_host_name(void);

// Ours, but for what describes this host. The caller frees the list, and not the texts.
char **scheduler_environment_for_other_hosts(void);

// What --launcher calls the scheduler, if that can start processes for us. Else NULL.
const char *scheduler_launcher(void);

// PBS's number for a host of the job, or -1.
int scheduler_pbs_number(const char *host);

// Before a starter runs that might pass this host's on.
void scheduler_unset_gpus(void);

// srun takes defaults from variables. Sets them so that an agent gets all that the job has there.
void scheduler_prepare_srun(void);

// In an agent whose starter sets no such variables, though its parent has them.
void scheduler_take_gpus_from_parent(void);
