// The tree of processes, as /proc shows it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool process_descends_from(pid_t pid, pid_t ancestor);

// Kills this process's children. False if it has none.
bool processes_kill_children(void);
