// A port's name holds all that is needed to reach it, so connecting asks no server and runs over
// the ordinary transports. Whoever has the name can connect while the port is open: it is a
// password.
#pragma once

#include "boot/directory.h"
#include <mpi.h>

struct vb_port_address {
    struct vb_name name;
    struct vb_peer_address card; // With the number and the secret of the port.
};

// Letters, digits and "-_:" only, so a shell leaves it alone. It fits either ABI's buffer.
void vb_port_name_write(const struct vb_port_address *address, char *text);

// False with vb_failure(). White space at the end, as from reading a line, is ignored.
bool vb_port_name_read(const char *text, struct vb_port_address *address);
