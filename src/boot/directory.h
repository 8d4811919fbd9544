// Who there is to talk to. A process is known here by a small id: a rank of our own job by its
// rank, and each other job's ranks by a further run of consecutive ids. Ids mean nothing to
// another process; names do.
#pragma once

#include "boot/transport_table.h"
#include "util/secret.h"

#define VB_ADDRESS_FIELD(name, words) uint64_t name[words];

struct vb_name {
    uint64_t job;
    int32_t rank, job_size;
};

static inline bool vb_name_is_possible(struct vb_name name)
{
    return name.rank >= 0 && name.rank < name.job_size && name.job_size <= 1 << 24;
}

// How to reach a process. It holds no pointers, so it can be sent to another job.
struct vb_peer_address {
    uint64_t host;        // Equal for processes that can share memory. Filled by vb_boot_start().
    uint64_t secret;      // Random, to know its memory by. It opens nothing. Filled likewise.
    uint64_t secret_at;   // Where in that memory it is.
    struct vb_secret key; // Whoever connects must know it. See boot/trust.h.
    uint64_t port;        // If the key is only that of a port: its number. Otherwise 0.
    char host_name[64];
    int64_t checks_collectives; // VERBATIM_COLL_CHECK: it holds only among jobs that all have it.
    uint64_t settings_digest;   // Of the settings that must be the same on all ranks.
    // Each transport's address, in its own format; zeros if it is not open.
    VB_TRANSPORT_TABLE(VB_ADDRESS_FIELD)
};

VB_EXTERN struct vb_peer_address vb_own_address;

struct vb_name vb_directory_name(int id);

// Adds the name's job if it is new.
int vb_directory_id(struct vb_name name);

// Runs from the poll set, once the address is known or `failure` says why it will not be.
typedef void vb_address_handler(int id, const char *failure);

// Asks the launcher for an address that is not known yet, and does not wait. `handler` may be NULL.
// False with vb_failure().
bool vb_directory_request(int id, vb_address_handler *handler);

// Waits, at most for so many nanoseconds, until the launcher has answered all requests.
void vb_directory_await(int64_t patience);

// Both at once, for start-up and tools. NULL with vb_failure().
const struct vb_peer_address *vb_directory_address(int id);

// Never asks the launcher: NULL if the card has not come yet.
const struct vb_peer_address *vb_directory_known_address(int id);

// For cards that the launcher does not have, such as those of other jobs' processes.
void vb_directory_set_address(int id, const struct vb_peer_address *card);

// Whether `id` is on this host. Within our job it needs no card.
bool vb_directory_is_local(int id);

// For a rank of our own job: its host, numbered from 0 alike on all ranks. It needs no card.
int vb_directory_host_index(int id);
