// What the process was started with. A program may write over that, so it serves only until the
// program runs.
#pragma once

#include "util/compiler.h"

VB_EXTERN char **initial_arguments, **initial_environment;

// "" if it is not set.
char *value_of(const char *name);

// As it was given to execve.
const char *program_path(void);

// Our entry in LD_AUDIT and its length, or NULL.
char *find_own_entry(size_t *length);

// For the programs that this process starts. It stays audited itself.
void leave_ld_audit(void);
