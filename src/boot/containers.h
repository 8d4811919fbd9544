// Gets a rank that is not in its launcher's network namespace the sockets of boot/host_sockets.h.
#pragma once

#include "util/compiler.h"

// Once the hosts are mapped, and before the job's barrier. It may change vb_own_address.host. False
// with vb_failure().
bool vb_containers_begin(int host_index);

// After the barrier.
void vb_containers_end(void);
