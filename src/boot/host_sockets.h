// The sockets by which a host's processes find each other. Their names are in the abstract
// namespace, of which each network namespace has its own. But a socket stays in the one where it
// was made, whoever holds it. So a rank in a container borrows its sockets from a process outside.
#pragma once

#include "util/compiler.h"

enum vb_host_socket {
    VB_SOCKET_OWN, // These two are for shm/datagram.c,
    VB_SOCKET_CALLING,
    VB_SOCKET_CLAIM, // these for boot/oversubscription.c,
    VB_SOCKET_FLAG,
    VB_SOCKET_DIAGNOSTICS, // and this, of netlink, for shm/owner.c.
    VB_HOST_SOCKETS
};

// The borrowed one, or else a new one: unbound, nonblocking and the caller's. -1 with errno.
int vb_host_socket(enum vb_host_socket which);

// Equal for processes whose own sockets reach each other, unless a launcher gives their host
// different names. `name` may be NULL.
uint64_t vb_host_identity(const char *name);

// Whether a Unix stream socket with no name was made in another network namespace than ours.
bool vb_is_from_other_network(int stream);

// Sends new sockets and the identity of their host over a Unix stream, or why there are none.
void vb_host_sockets_lend(int stream, uint64_t host);

// Waits for that. False with errno, which is EPERM if they had to be our own user's and are not.
bool vb_host_sockets_borrow(int stream, bool needs_own_user, uint64_t *host);
