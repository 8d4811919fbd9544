// The tree of processes, as /proc shows it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

pid_t process_parent(pid_t pid); // 0 if it is unknown.
bool process_descends_from(pid_t pid, pid_t ancestor);

// The path of its executable, to be freed. Empty if it is unknown.
char *process_program(pid_t pid);

// What a script is running, by first children; else the process itself.
pid_t process_behind_shells(pid_t pid);

// The inode of a descriptor that is a pipe, else 0.
ino_t process_pipe_at(pid_t pid, int fd);
bool process_holds_pipe(pid_t pid, ino_t pipe);

// Kills this process's children. False if it has none.
bool processes_kill_children(void);
