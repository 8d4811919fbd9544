// Passing descriptors over a Unix socket, beside a few bytes.
#pragma once

#include "util/compiler.h"
#include <sys/socket.h>

enum { VB_MOST_DESCRIPTORS = 8 };

// False with errno.
bool vb_descriptors_send(int socket, const void *bytes, size_t size, const int *fds, size_t count);

// Returns as recv(2) does. `count` is how many may come, and then how many did: too few if this
// process has run out. They close on exec.
int64_t vb_descriptors_receive(int socket, void *bytes, size_t size, int *fds, size_t *count);

void vb_descriptors_close(const int *fds, size_t count);

// Who made or connected the other end, as our namespaces number them. All -1 if that is unknown,
// and the pid is 0 if it is out of sight.
struct ucred vb_socket_peer(int socket);
