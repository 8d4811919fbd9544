// This transport's part of an address, and the routes to a peer that follow from it.
#pragma once

#include "boot/address.h"
#include "tcp/interfaces.h"

#define VB_TCP_ROUTES_MAX 18

// Fills vb_own_address.tcp with as many of the chosen interfaces as fit.
void vb_tcp_address_publish(uint16_t port);

// For the transport's row.
void vb_tcp_shorten_address(struct vb_peer_address *address);

struct vb_tcp_routes {
    uint16_t port; // 0 if the peer does not listen.
    int count;
    struct in6_addr ips[VB_TCP_ROUTES_MAX];
    bool is_loopback; // The peer has no address that this host does not have too.
};

// Where to call it, the most promising first. There is at least one.
struct vb_tcp_routes vb_tcp_routes(const struct vb_peer_address *address);
