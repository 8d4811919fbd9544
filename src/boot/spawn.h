// Starting further jobs. Under any launcher but our own, and in a singleton, this starts an mpirun
// of its own to do it.
#pragma once

#include "util/lock.h"

struct vb_spawn_command {
    const char *program;
    char *const *arguments; // Without the program's name, ending with NULL; or NULL.
    int count;
    // The values of MPI's info keys of the same names, or NULL.
    const char *wdir, *path, *host, *hostfile;
};

// Starts one job of all the commands' processes, in order; a command's index is its app_number.
// Returns once they all have published their addresses, or false with vb_failure() if one could not
// start or ended first, and then none is left. Call with the lock held; it is let go meanwhile.
// With `only_here`, if a process might be on another host, none is started and the job is 0.
bool vb_boot_spawn(const struct vb_spawn_command *commands, int command_count, const char *port,
                   bool only_here, uint64_t *job);

// The `port` that this job was spawned with, or NULL if it was not spawned.
const char *vb_boot_parent_port(void);
