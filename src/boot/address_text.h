// An address as text: what a rank gives its launcher, and the name of an MPI port. It holds all
// that is needed to reach the process, with a secret, so a port's name is a password.
//
// Every way to learn a first address goes through it, so processes of unlike wire versions never
// exchange a packet.
#pragma once

#include "boot/directory.h"

// Changes with anything that ranks say to each other: addresses, handshakes, packets, or the layout
// of shared memory.
#define VB_WIRE_VERSION "4"

#define VB_ADDRESS_TEXT_MAX 768

struct vb_named_address {
    struct vb_name name;
    struct vb_peer_address card;
};

// Letters, digits and "-_:" only, so a shell leaves it alone. The host's name, which serves only in
// messages, is cut as far as that helps the text to fit `room`.
void vb_address_write(const struct vb_named_address *address, char *text, size_t room);

// False with vb_failure(), worded for a port. White space at the end is ignored.
bool vb_address_read(const char *text, struct vb_named_address *address);
