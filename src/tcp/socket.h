// The transport's sockets. All are in one epoll set, so silent ones cost nothing. That is in the
// process's poll set while it is armed.
#pragma once

#include "util/watch.h"
#include <sys/epoll.h>

struct vb_tcp_socket {
    int fd; // Non-blocking. -1 while there is none.
    // It may run with nothing to do.
    void (*ready)(struct vb_tcp_socket *socket, uint32_t events);
};

// Makes the set, once. `woken` runs when an armed set has an event. False with vb_failure().
bool vb_tcp_sockets_open(void (*woken)(void));

// How many sockets the limit on descriptors leaves us, with as many for the program.
int vb_tcp_sockets_allowed(void);

// Gives it a descriptor. After false, with errno, that is closed.
bool vb_tcp_socket_open(struct vb_tcp_socket *socket, int fd, uint32_t events);
void vb_tcp_socket_listen_for(struct vb_tcp_socket *socket, uint32_t events);
// Passes the descriptor on, listening for input.
void vb_tcp_socket_move(struct vb_tcp_socket *to, struct vb_tcp_socket *from);
// It may have none.
void vb_tcp_socket_close(struct vb_tcp_socket *socket);

void vb_tcp_socket_option(const struct vb_tcp_socket *socket, int level, int name, int value);

// Runs `ready` for some that are. True if there were any.
bool vb_tcp_sockets_serve(void);

// Takes one socket that listens only for input out of the set, and puts the last one back: being in
// it costs each packet a lock and a wake-up call. NULL names none. None is out while it is armed.
void vb_tcp_sockets_exempt(struct vb_tcp_socket *socket);

void vb_tcp_sockets_arm(void);
// For one who has found something by polling. That uses up the wake-up, as its event would have.
void vb_tcp_sockets_disarm(void);
