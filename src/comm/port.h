// MPI ports, where a process that knows nothing of us can connect. Results are error classes.
#pragma once

#include "comm/leaders.h"

void vb_port_open(char name[MPI_MAX_PORT_NAME]);
// The same, but it opens no network.
void vb_port_open_for_this_host(char name[MPI_MAX_PORT_NAME]);
int vb_port_close(const char *name);
void vb_close_all_ports(void);

// The two ends of a connection. Accepting waits for ever, and connecting for `timeout` nanoseconds,
// unless `comm` is revoked or loses a member, or the process with the id `expected` fails.
enum { VB_ANY_CALLER = -1 };
struct vb_contact vb_port_accept(const char *name, int expected, struct vb_comm *comm);
struct vb_contact vb_port_connect(const char *name, int64_t timeout, struct vb_comm *comm);

// For two processes that know each other's ports: they meet at the one whose name sorts first.
struct vb_contact vb_port_meet(const char *ours, const char *theirs, struct vb_comm *comm);
