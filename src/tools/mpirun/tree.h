// The lives of the branches: starting their agents, finding out whether they answer, and ending
// them. mpirun and its agents do that alike.
#pragma once

#include "tools/mpirun/remote.h"

struct tree_host {
    int number;
    const char *name;
};

// Makes the branch of mpirun's own host, whose agent `pid` runs already.
void tree_adopt_local(const char *name, pid_t pid, int fd);

// Starts agents on hosts that have none, by `tree_method`. The second does so for TO_GROW.
void tree_grow(const struct tree_host *hosts, int count);
void tree_grow_as_told(struct vb_reader *message);

void tree_note_exit(pid_t pid);
void tree_abandon_unreached(void);

// From now on it is no loss when an agent ends.
void tree_expect_end(void);
bool tree_has_agents(void);
