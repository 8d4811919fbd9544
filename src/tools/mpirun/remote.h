// Starting agents on other hosts. Under ssh and qrsh an agent talks through the starter's own
// streams, so nothing listens. Under the others it connects back.
#pragma once

#include "tools/mpirun/branch.h"

// mpirun chooses it, and it travels down the tree.
extern struct tree_method {
    int fanout;      // The most branches to other hosts; 0 for any number.
    int64_t timeout; // VERBATIM_LAUNCH_TIMEOUT
    enum starter_kind starter;
    bool may_use_ssh; // Where the starter fails.
    char *ssh;        // --ssh, or "".
    char *ports;      // VERBATIM_TCP_PORTS
    bool is_inner;    // This process is an agent.
} tree_method;

#define LAUNCHER_NAMES "ssh, srun, flux, pbs, lsf or sge"

// Whether --launcher takes this name.
bool remote_knows_launcher(const char *name);

// Sets `tree_method`. `launcher` and `ssh` are those of the command line, or NULL.
void remote_choose_method(const char *launcher, const char *ssh, int fanout);

void remote_start(struct branch **list, int count);

// For a branch whose starter has failed. Its channel must be closed.
void remote_start_again_by_ssh(struct branch *branch);

// Gives up a branch whose agent has not come up, and says what to check.
void remote_lose_unreached(struct branch *branch);

// In a new agent: reaches its starter, and gives the descriptors. `arguments` follow --agent.
void remote_greet(char **arguments, int *read_fd, int *write_fd);
