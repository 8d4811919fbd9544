// Which ports can be expected to reach each other.
#pragma once

#include "ib/port.h"

bool vb_ib_gid_is_ipv4(const uint8_t *gid);

// Fills in the subnet of a port whose GID is chosen.
void vb_ib_subnet_find(struct vb_ib_port *port);

// Orders subnets alike on all hosts. 0 if they are the same.
int vb_ib_subnet_compare(const struct vb_ib_address *a, const struct vb_ib_address *b);

// Processes whose rails have equal hashes can connect only by their first ones.
uint64_t vb_ib_network_hash(const struct vb_ib_address *rails, int count);

// Separate fabrics often keep the default prefix, so sharing that one proves nothing.
bool vb_ib_subnet_is_default(const struct vb_ib_address *address);

struct vb_ib_address_text {
    char text[INET6_ADDRSTRLEN + 32];
};

// As in "192.0.2.1/24", or "fe80::1 (LID 7)".
struct vb_ib_address_text vb_ib_address_text(const struct vb_ib_address *address);
