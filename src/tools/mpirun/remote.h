// Starting agents on other hosts. Under ssh an agent talks through ssh's own streams, so nothing
// listens. One srun starts many, which connect back.
#pragma once

#include "tools/mpirun/branch.h"

// mpirun chooses it, and it travels down the tree.
extern struct tree_method {
    int fanout;      // The most branches to other hosts; 0 for any number.
    int64_t timeout; // VERBATIM_LAUNCH_TIMEOUT
    bool uses_srun;
    char *ssh;     // --ssh, or "".
    char *ports;   // VERBATIM_TCP_PORTS
    bool is_inner; // This process is an agent.
} tree_method;

#define LAUNCHER_NAMES "ssh or srun"

// Whether --launcher takes this name.
bool remote_knows_launcher(const char *name);

// Sets `tree_method`. `launcher` and `ssh` are those of the command line, or NULL.
void remote_choose_method(const char *launcher, const char *ssh, int fanout);

void remote_start(struct branch **list, int count);

// In a new agent: reaches its starter, and gives the descriptors. `port` is NULL under ssh.
void remote_greet(const char *port, int *read_fd, int *write_fd);
