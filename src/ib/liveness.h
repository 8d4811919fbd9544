// Whether a peer that does not answer is paused, as its kernel tells over TCP. An adapter answers
// for a stopped process only on a queue pair that is connected and has a receive buffer.
//
// Each process listens on a TCP port, and closes every connection at once. No byte passes. A
// connection that stays open shows a process that exists but does not run: the kernel resets it
// when the process dies, and keep-alives end it when the host is lost.
#pragma once

#include "util/compiler.h"

#define VB_IB_LISTENER_IPS 4

// It travels in the peer address, and so in the names of MPI ports, which have little room.
struct vb_ib_listener {
    uint16_t tcp_port; // In network order; 0 if it does not listen.
    uint16_t is_ipv6;
    uint32_t ips[VB_IB_LISTENER_IPS]; // One IPv6 address, or IPv4 ones up to the first 0.
};

enum vb_ib_liveness {
    VB_IB_NO_SIGN, // It is dead, or TCP does not reach it.
    VB_IB_RUNNING,
    VB_IB_PAUSED, // Or it may be: we lack the descriptor or the address to ask yet.
};

// All zeros to begin with.
struct vb_ib_liveness_check {
    int socket, age, ip_index;
    bool is_open;
    enum vb_ib_liveness answer;
};

void vb_ib_liveness_open(struct vb_ib_listener *published);
void vb_ib_liveness_close(void);

// Never waits: gives the latest answer, and asks again. Call it at a steady pace.
enum vb_ib_liveness vb_ib_liveness_ask(struct vb_ib_liveness_check *check,
                                       const struct vb_ib_listener *peer);
void vb_ib_liveness_end(struct vb_ib_liveness_check *check);
