// A port to listen on, within the range that the site's firewall lets through.
#pragma once

#include "util/compiler.h"

// A non-blocking socket that listens on all addresses, of IPv4 and IPv6. -1 with vb_failure().
int vb_tcp_port_open(uint16_t *port);
