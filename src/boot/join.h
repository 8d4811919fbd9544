// How a program becomes a rank of our own mpirun's job.
//
// It sends two new sockets to its host's agent: the control channel, and one for requests that it
// waits for without the lock. It reaches the agent by the rank's inherited socket, or, if a wrapper
// has closed that, at the agent's own, which takes only the same user.
#pragma once

#include "util/compiler.h"
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

// "AGENT JOB RANK SIZE PMI_FD", with the first in hexadecimal. Wrappers are told to pass on PMI_*.
#define VB_AGENT_VARIABLE "PMI_VERBATIM_AGENT"

// Set by a program that has started MPI under any launcher, for the programs that it starts.
#define VB_RANK_TAKEN_VARIABLE "PMI_VERBATIM_TAKEN_BY"

enum { VB_JOIN_CONTROL, VB_JOIN_REQUESTS, VB_JOIN_SOCKETS };

enum vb_join_answer {
    VB_JOIN_ACCEPTED,
    VB_JOIN_ALONE, // The rank's running program has started this one.
    VB_JOIN_REFUSED,
};

static inline struct sockaddr_un vb_agent_address(uint64_t agent)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "verbatim-agent-%016" PRIx64, agent);
    return name;
}

// The rest is for src/boot. Failures return false with vb_failure().

// Whether the variables are those of our mpirun, and not of a launcher that a rank has run.
bool vb_join_is_offered(void);

// For a rank with a network namespace of its own: see boot/host_sockets.h.
bool vb_join_borrow_sockets(void);
