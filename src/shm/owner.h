// Who has the name of a peer's socket now. Once a process has ended, any user can bind its name.
#pragma once

#include "shm/datagram.h"

enum vb_owner {
    VB_OWNER_GONE, // If the name is bound, then by somebody else.
    VB_OWNER_OWN_USER,
    VB_OWNER_OTHER_USER,
    VB_OWNER_SOME_USER, // The peer, but the kernel is too old, or the socket lent, to tell its
                        // user.
    VB_OWNER_UNKNOWN,   // With errno.
};

// Asks the kernel, so the peer need not be running. A socket that exists now has had its name all
// along, so the answer also holds for a connect(2) just before.
enum vb_owner vb_shm_owner_of(const struct vb_shm_address *peer, const struct vb_shm_address *own);
