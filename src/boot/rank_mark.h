// How a process that has lost its environment can still tell that mpirun started it as one of
// several: by the name of a socket that it has inherited.
#pragma once

#include <stdbool.h>

// A rank's sockets take the first free numbers from here. Scripts use those up to 9.
#define VB_FIRST_RANK_FD 10

void vb_rank_mark_set(int socket_fd);
bool vb_rank_mark_is_inherited(void);
