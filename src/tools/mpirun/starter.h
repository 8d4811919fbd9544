// The commands that start a process on another host: ssh, and each scheduler's own.
#pragma once

#include "util/compiler.h"

enum starter_kind { SSH, SRUN, FLUX_EXEC, PBS_TMRSH, PBSDSH, BLAUNCH, QRSH, STARTER_COUNT };

extern const struct starter {
    const char *program, *other_name; // --launcher takes both.
    const char *arguments;            // Those before the command. One is HOST.
    int (*number)(const char *host);  // Its number for a host, or -1, if it takes no names.
    bool runs_shell;
    bool calls_back;          // Its streams cannot carry an agent's messages.
    const char *key_variable; // It passes no environment, but all of the job have this secret.
    bool is_flat;             // Only mpirun runs it.
} starters[STARTER_COUNT];

// One that has this name, if possible an installed one. STARTER_COUNT if there is none.
enum starter_kind starter_named(const char *name);

// Its file, for the caller to free. NULL if it is not installed.
char *starter_find(enum starter_kind kind);
bool starter_is_installed(enum starter_kind kind);

// The words between its program and the command, for the caller to free. NULL for a host that it
// cannot reach.
char *starter_arguments(enum starter_kind kind, const char *host);
