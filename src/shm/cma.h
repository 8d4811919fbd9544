// Copying straight from and to the private memory of a peer on this host (cross-memory attach).
#pragma once

#include "transport/peer.h"
#include <sys/uio.h>

// False if it is switched off, if the kernel refuses it for this peer, or until its address is
// here.
bool vb_cma_works(struct vb_peer *peer);

// The kernel moves less than 2 GiB in a call.
#define VB_CMA_MAX VB_GIB

// Both lists cover the same number of bytes, at most VB_CMA_MAX, in at most IOV_MAX pieces each.
// After false, any part may have been copied: move the data another way.
bool vb_cma_read(struct vb_peer *peer, const struct iovec *local, size_t local_count,
                 const struct iovec *remote, size_t remote_count);
bool vb_cma_write(struct vb_peer *peer, const struct iovec *local, size_t local_count,
                  const struct iovec *remote, size_t remote_count);

// Fills vb_own_address.secret_at.
// Lets the launcher's other descendants read this process where Yama would allow only ancestors.
void vb_cma_permit(void);
