// Which transport joins two processes. A host's transport to other hosts is the first row for which
// it has a device, and a pair takes the later of its two ends'. A device that fails is an error,
// and never a reason to take the next row.
#pragma once

#include "transport/transport.h"

// Ours for another process here or elsewhere; and the one for a process of that id, which may
// change once its address is known.
struct vb_transport *vb_transport_for(bool is_on_this_host);
struct vb_transport *vb_transport_to(int id);

// Whether VERBATIM_TRANSPORT lets it carry packets.
bool vb_transport_is_allowed(const struct vb_transport *transport);
const char *vb_transport_setting(void);

// What this host has in place of an earlier row's device, with no full stop; or NULL.
const char *vb_transport_lack(void);

// Puts our transport to other hosts in vb_own_address, once that is open.
void vb_transport_publish_choice(void);

// A device that is not supported, or that others have and we lack, makes for a slow path that
// nobody asked for. These say so: the first on one rank of the job, once all have published their
// addresses; the second for a process of another job.
void vb_transport_warn_in_job(void);
void vb_transport_warn_beside(const struct vb_peer_address *other);
