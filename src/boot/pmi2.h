// The key-value store of a PMI-2 launcher. A value can be got after the next fence. Failures return
// false with vb_failure().
#pragma once

#include "util/compiler.h"
#include <slurm/pmi2.h>

// The key is made of `name` and `number`.
bool vb_pmi2_put(const char *name, int number, const char *value);
bool vb_pmi2_get(const char *name, int number, char value[PMI2_MAX_VALLEN]);
bool vb_pmi2_fence(void);

// As a launcher's map_hosts(), from each rank's own word. All ranks of the job must call it.
bool vb_pmi2_exchange_hosts(int *host_of_rank);
