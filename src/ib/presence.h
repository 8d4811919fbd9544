// Whether this host has an adapter for verbs. One that cannot be used counts, so that it is
// reported and not passed over.
#pragma once

#include "transport/transport.h"

// It opens no device. It leaves in vb_failure() what to tell if libibverbs gives no port; that ends
// with a full stop only for VB_PRESENT.
enum vb_presence vb_ib_presence(void);

// Slurm and many shells lower only the soft limit. Call it before libibverbs, which warns of that.
void vb_ib_raise_locked_memory_limit(void);
