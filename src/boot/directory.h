// Who there is to talk to. A process is known here by a small id: a rank of our own job by its
// rank, and each other job's ranks by a further run of consecutive ids. Ids mean nothing to
// another process; names do.
#pragma once

#include "boot/address.h"

VB_EXTERN struct vb_peer_address vb_own_address;

struct vb_name vb_directory_name(int id);

// Adds the name's job if it is new.
int vb_directory_id(struct vb_name name);

// Runs from the poll set, once the address is known or `failure` says why it will not be.
typedef void vb_address_handler(int id, const char *failure);

// Asks the launcher for an address that is not known yet, and does not wait. `handler` may be NULL.
// False with vb_failure().
bool vb_directory_request(int id, vb_address_handler *handler);

// Waits, at most for so many nanoseconds, until the launcher has answered all requests but those
// that seem to be for ranks that have not started MPI.
void vb_directory_await(int64_t timeout);

// Waits for one, however long. For start-up and tools. NULL with vb_failure().
const struct vb_peer_address *vb_directory_address(int id);

// Never asks the launcher: NULL if the address has not come yet. Any address from here is good
// until the poll set is next served.
const struct vb_peer_address *vb_directory_known_address(int id);

// For addresses that the launcher does not have, such as those of other jobs' processes.
void vb_directory_set_address(int id, const struct vb_peer_address *address);

// Whether `id` is on this host. Within our job it needs no address.
bool vb_directory_is_local(int id);

// For a rank of our own job: its host, numbered from 0 alike on all ranks. It needs no address.
int vb_directory_host_index(int id);
